package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

const repository = "../.."

// TestDocs runs the blocks of each page in order, on a fresh database and in an
// empty folder.
//
// In a console block "$ " starts a command for sh, which goes on while a quote,
// a here-document or a trailing backslash is open. The lines after it are its
// output, both streams together. A line "..." stands for any lines, and "..."
// within a line for any text. The command must fail if its output has a line
// that starts with "worldctl: ", and succeed otherwise.
//
// An sql block goes to "worldctl sql", and a text block straight after it is
// the result. One marked "admin" runs with the right to write, and one marked
// "norun" needs another kind of server. Any block marked file=NAME is written
// to that file.
func TestDocs(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			url := sync.OnceValue(func() string { return pgtest.New(t) })
			env := sync.OnceValue(func() []string { return append(os.Environ(), commandEnv(t, url())...) })
			all := blocks(t, page)
			for i, b := range all {
				file, isFile := strings.CutPrefix(b.option, "file=")
				switch {
				case isFile:
					writeFile(t, filepath.Join(dir, file), b.text())
				case b.language == "console":
					for _, s := range steps(t, page, b) {
						s.run(t, page, dir, env())
					}
				case b.language != "sql" || b.option == "norun":
				case b.option == "admin":
					if err := execute(t.Context(), url(), b.text()); err != nil {
						t.Fatalf("%s:%d: %v", page, b.line, err)
					}
				default:
					s := step{line: b.line, command: "worldctl sql -", stdin: b.text(), anyOutput: true}
					if i+1 < len(all) && all[i+1].language == "text" && all[i+1].line <= b.end+2 {
						s.output, s.anyOutput = all[i+1].text(), false
					}
					s.run(t, page, dir, env())
				}
			}
		})
	}
}

// TestDocsGo holds every Go block to code that is compiled. A line "// ..."
// stands for code left out.
func TestDocsGo(t *testing.T) {
	t.Parallel()
	var sources []string
	err := filepath.WalkDir(repository, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		source, err := os.ReadFile(path)
		sources = append(sources, squeeze(string(source)))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			for _, b := range blocks(t, page) {
				if b.language == "go" && !anyHolds(sources, strings.Split(squeeze(b.text()), "\n// ...\n")) {
					t.Errorf("%s:%d: this block is in no .go file", page, b.line)
				}
			}
		})
	}
}

var (
	fencedOrInline = regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	relativeLink   = regexp.MustCompile(`\]\(([^)#:\s]*)(?:#([^)]*))?\)`)
	heading        = regexp.MustCompile(`(?m)^#+ +(.*)$`)
	notInAnchor    = regexp.MustCompile(`[^\pL\pN _-]`)
)

// TestDocsLinks checks that every relative link leads to a file, and to its heading.
func TestDocsLinks(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			for _, m := range relativeLink.FindAllStringSubmatch(fencedOrInline.ReplaceAllString(readFile(t, page), ""), -1) {
				target, anchor := page, m[2]
				if m[1] != "" {
					target = filepath.Join(filepath.Dir(page), m[1])
				}
				if _, err := os.Stat(target); err != nil || anchor != "" && !hasAnchor(readFile(t, target), anchor) {
					t.Errorf("%s: the link %s leads nowhere", page, m[0][1:])
				}
			}
		})
	}
}

func hasAnchor(text, anchor string) bool {
	for _, m := range heading.FindAllStringSubmatch(text, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

// TestDocsFlags checks the commands that are shown but not run, in sh blocks and
// in inline code: each must exist and have those flags.
func TestDocsFlags(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t) {
		t.Run(filepath.Base(page), func(t *testing.T) {
			for _, code := range fencedOrInline.FindAllString(readFile(t, page), -1) {
				if strings.HasPrefix(code, "```sh") || !strings.HasPrefix(code, "```") {
					checkFlags(t, page, strings.Trim(code, "`"))
				}
			}
		})
	}
}

func (s step) run(t *testing.T, page, dir string, env []string) {
	t.Helper()
	requireProgram(t, "sh")
	if strings.HasPrefix(s.command, "duckdb ") {
		requireProgram(t, "duckdb")
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", strings.ReplaceAll(s.command, "go run ./cmd/worldctl", "worldctl"))
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.WaitDelay = dir, env, strings.NewReader(s.stdin), time.Second
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	if (err != nil) != errorLine.MatchString(s.output) {
		t.Fatalf("%s:%d: $ %s\nended with error %v, and printed:\n%s", page, s.line, s.command, err, output)
	}
	if !s.anyOutput && !outputMatches(s.output, string(output)) {
		t.Errorf("%s:%d: $ %s\nprinted:\n%s\nbut the page shows:\n%s", page, s.line, s.command, output, s.output)
	}
}
