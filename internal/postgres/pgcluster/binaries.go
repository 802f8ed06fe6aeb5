package pgcluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

// BinEnv is the environment variable that names the folder of PostgreSQL's programs.
const BinEnv = "WORLDSTORE_PG_BIN"

const (
	oldestMajor = 15
	newestMajor = 18
)

// Binaries is a folder of PostgreSQL's programs, the server among them.
type Binaries struct {
	Dir   string
	Major int
}

// Path returns the path of one program, such as "pg_dump".
func (b Binaries) Path(program string) string {
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	return filepath.Join(b.Dir, program)
}

// Finder looks for PostgreSQL's programs.
type Finder struct {
	// Dir, if set, is the only folder tried.
	Dir string
	// Candidates lists the folders to try, best first.
	Candidates func(context.Context) []string
	// Cached and Download supply a build when no candidate will do. Cached
	// must not use the network.
	Cached, Download embeddedpostgres.BinaryProvider
	// Account must be able to run the programs.
	Account Account
	// Notify is told before a download.
	Notify func(message string)
}

// NewFinder returns a Finder that tries dir or else BinEnv if either is set, and
// otherwise what is installed and then a download.
func NewFinder(dir string, account Account, notify func(string)) Finder {
	return Finder{
		Dir:        cmp.Or(dir, os.Getenv(BinEnv)),
		Candidates: installed,
		Cached:     pinnedBuilds{offline: true},
		Download:   pinnedBuilds{},
		Account:    account,
		Notify:     notify,
	}
}

// Find returns programs of the given major version, or of any supported one for 0.
func (f Finder) Find(ctx context.Context, major int) (Binaries, error) {
	if f.Dir != "" {
		bin, err := f.inspect(ctx, f.Dir, major)
		if err != nil {
			return bin, fmt.Errorf("%w; set %s to the bin folder of %s, or unset it", err, BinEnv, wanted(major))
		}
		return bin, nil
	}
	var passedOver []string
	for _, dir := range f.Candidates(ctx) {
		if _, err := os.Stat(Binaries{Dir: dir}.Path("postgres")); err != nil {
			continue
		}
		bin, err := f.inspect(ctx, dir, major)
		if err == nil {
			return bin, nil
		}
		if line := "\n  " + err.Error(); !slices.Contains(passedOver, line) {
			passedOver = append(passedOver, line)
		}
	}
	if ctx.Err() != nil {
		return Binaries{}, ctx.Err()
	}
	bin, err := f.download(ctx, major)
	if err != nil {
		return bin, fmt.Errorf("%s is not installed, and the download failed: %w%s\nInstall it with `%s`, or set %s to its bin folder",
			wanted(major), err, strings.Join(passedOver, ""), installCommand(major), BinEnv)
	}
	return bin, nil
}

func wanted(major int) string {
	if major == 0 {
		return fmt.Sprintf("PostgreSQL %d or later", oldestMajor)
	}
	return fmt.Sprintf("PostgreSQL %d", major)
}

var versionOutput = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// inspect runs the server as the account, which also rules out a folder that only root can read.
func (f Finder) inspect(ctx context.Context, dir string, major int) (Binaries, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Binaries{}, err
	}
	bin := Binaries{Dir: dir}
	for _, program := range []string{"postgres", "initdb", "pg_ctl"} {
		if _, err := os.Stat(bin.Path(program)); err != nil {
			return Binaries{}, fmt.Errorf("%s has no %s program", dir, program)
		}
	}
	out, err := f.Account.Command(ctx, bin.Path("postgres"), "--version").CombinedOutput()
	if err != nil {
		return Binaries{}, fmt.Errorf("the server's account cannot run %s: %w%s", bin.Path("postgres"), cause(ctx, err), strings.TrimRight(" "+string(tail(out)), " "))
	}
	match := versionOutput.FindSubmatch(out)
	if match == nil {
		return Binaries{}, fmt.Errorf("%s gives its version as %.60q", bin.Path("postgres"), out)
	}
	bin.Major, _ = strconv.Atoi(string(match[1]))
	switch {
	case major != 0 && bin.Major != major:
		return Binaries{}, fmt.Errorf("%s holds PostgreSQL %d, but the data needs PostgreSQL %d", dir, bin.Major, major)
	case bin.Major < oldestMajor:
		return Binaries{}, fmt.Errorf("%s holds PostgreSQL %d, which is too old", dir, bin.Major)
	}
	return bin, nil
}

// installed lists PATH, what pg_config names, and the usual folders, newest first.
func installed(ctx context.Context) (dirs []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			// A lone link to the server is followed, to find the programs beside it.
			dirs = append(dirs, filepath.Dir(resolveLinks(Binaries{Dir: dir}.Path("postgres"))))
		}
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range usualFolders() {
		found, _ := filepath.Glob(pattern)
		slices.Reverse(found)
		dirs = append(dirs, found...)
	}
	return dirs
}

func usualFolders() []string {
	switch runtime.GOOS {
	case "windows":
		return []string{filepath.Join(cmp.Or(os.Getenv("ProgramFiles"), `C:\Program Files`), "PostgreSQL", "*", "bin")}
	case "darwin":
		return []string{
			"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin", "/opt/local/lib/postgresql*/bin",
			"/Applications/Postgres.app/Contents/Versions/*/bin", "/Library/PostgreSQL/*/bin",
		}
	default:
		return []string{
			"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/lib/postgresql*/bin", "/usr/libexec/postgresql*",
			"/usr/local/pgsql/bin", "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
		}
	}
}

func installCommand(major int) string {
	pinned := cmp.Or(major, newestMajor)
	has := func(program string) bool {
		_, err := exec.LookPath(program)
		return err == nil
	}
	switch {
	case runtime.GOOS == "darwin":
		return fmt.Sprintf("brew install postgresql@%d", pinned)
	case runtime.GOOS == "windows":
		return fmt.Sprintf("winget install PostgreSQL.PostgreSQL.%d", pinned)
	case has("dnf"):
		// The unversioned package of RHEL 8 and 9 is too old, and there the newer ones are modules.
		return fmt.Sprintf("sudo dnf install postgresql%d-server || sudo dnf module install postgresql:%[1]d/server", cmp.Or(major, 16))
	case has("apk"):
		return "sudo apk add postgresql" + strings.TrimPrefix(strconv.Itoa(major), "0")
	case has("pacman"):
		return "sudo pacman -S postgresql"
	default:
		// A distribution has one version, which in Ubuntu 22.04 is 14. The script adds PostgreSQL's own repository.
		return fmt.Sprintf("sudo apt-get install postgresql-common && sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh && sudo apt-get install postgresql-%d", pinned)
	}
}
