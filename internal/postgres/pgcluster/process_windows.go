package pgcluster

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

// Account is the user that a server runs as. On Windows that is always the
// caller: initdb and pg_ctl shed an administrator's rights by themselves.
type Account struct{}

// AccountFor returns the caller's account.
func AccountFor(string) (Account, error) { return Account{}, nil }

// Command prepares a program to run apart from the caller's console.
func (Account) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := command(ctx, program, args)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
	return cmd
}

// Own does nothing: the caller's files are the account's.
func (Account) Own(string) error { return nil }

func (Account) adopt(string) error { return nil }

func (Account) trusts(fs.FileInfo) bool { return true }

func (Account) reach(_ *exec.Cmd, dir string) (string, error) { return dir, nil }

// Running reports whether the cluster's postmaster is alive.
func (c *Cluster) Running() (bool, error) { return c.PID() != 0, nil }

// claim has nothing to do: on Windows PostgreSQL clears its own stale lock files.
func (c *Cluster) claim(context.Context, *exec.Cmd) error { return nil }

func isPostgres(pid int) bool {
	const stillActive = 259
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(pid))
	if err != nil {
		return false
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var code uint32
	if windows.GetExitCodeProcess(process, &code) != nil || code != stillActive {
		return false
	}
	image := make([]uint16, windows.MAX_LONG_PATH)
	size := uint32(len(image))
	if windows.QueryFullProcessImageName(process, 0, &image[0], &size) != nil {
		return false
	}
	return strings.EqualFold(filepath.Base(windows.UTF16ToString(image[:size])), "postgres.exe")
}

// interrupt asks for PostgreSQL's "fast" shutdown, through the pg_ctl beside the
// running server. postmaster.opts holds the server's path, then quoted arguments.
func (c *Cluster) interrupt(ctx context.Context, pid int) error {
	opts, err := os.ReadFile(filepath.Join(c.DataDir(), "postmaster.opts"))
	if err != nil {
		return err
	}
	server, _, _ := strings.Cut(string(opts), ` "`)
	pgctl := Binaries{Dir: filepath.Dir(strings.TrimSpace(server))}.Path("pg_ctl")
	if out, err := c.Account.Command(ctx, pgctl, "kill", "INT", strconv.Itoa(pid)).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", pgctl, err, tail(out))
	}
	return nil
}

// syncDir does nothing: Windows cannot flush a folder.
func syncDir(string) error { return nil }
