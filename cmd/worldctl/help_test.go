package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/cmd/worldctl/cli"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+) {2,}[A-Z]`)
	listedFlag    = regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`)
	exampleList   = regexp.MustCompile(`(?s)\nExamples:\n(.*?)\n\n`)
	invocation    = regexp.MustCompile(`\bworldctl +((?:db +|token +)?[a-z]+)\b([^|;&)\n]*)`)
	flagInUse     = regexp.MustCompile(`[ \[](--[a-z-]+)`)
)

// help returns the help of a command, or "" if there is no such command.
func help(t *testing.T, command string) string {
	t.Helper()
	var out strings.Builder
	if cli.Run(t.Context(), cli.Config{}, strings.Fields("help "+command), nil, &out, &out) != 0 {
		return ""
	}
	return out.String()
}

// commands lists worldctl's own commands, as its help does.
func commands(t *testing.T) (names []string) {
	t.Helper()
	for _, parent := range []string{"", "db ", "token "} {
		for _, name := range submatches(listedCommand, help(t, parent)) {
			if name != "help" && name != "completion" {
				names = append(names, parent+name)
			}
		}
	}
	if !slices.Contains(names, "restore") || !slices.Contains(names, "db stop") {
		t.Fatalf("the help lists only %q", names)
	}
	return names
}

func submatches(pattern *regexp.Regexp, text string) (found []string) {
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, m[1])
	}
	return found
}

// checkFlags checks that each use of worldctl in a script names a command and flags that exist.
func checkFlags(t *testing.T, where, script string) {
	t.Helper()
	for _, m := range invocation.FindAllStringSubmatch(closedText.ReplaceAllString(script, ""), -1) {
		known := submatches(listedFlag, help(t, m[1]))
		if len(known) == 0 {
			t.Errorf("%s: %q: there is no such command", where, m[0])
			continue
		}
		for _, flag := range submatches(flagInUse, m[2]) {
			if !slices.Contains(known, flag) {
				t.Errorf("%s: %q: there is no flag %s", where, m[0], flag)
			}
		}
	}
}

// TestHelpExamples runs the examples that use the demo's world, and checks the flags of all.
func TestHelpExamples(t *testing.T) {
	t.Parallel()
	dir, env := t.TempDir(), append(os.Environ(), databaseEnv(t)...)
	onDemo := regexp.MustCompile(`[ ']demo\b`)
	for _, command := range commands(t) {
		examples := submatches(exampleList, help(t, command))
		if len(examples) == 0 {
			t.Errorf("the help of %s has no example", command)
			continue
		}
		checkFlags(t, "the help of "+command, examples[0])
		for example := range strings.Lines(examples[0]) {
			if onDemo.MatchString(example) {
				step{command: example, anyOutput: true}.run(t, "the help of "+command, dir, env)
			}
		}
	}
}

func TestDocsListEveryCommandAndFlag(t *testing.T) {
	t.Parallel()
	reference := readFile(t, filepath.Join(repository, "docs/commands.md"))
	for _, command := range commands(t) {
		for _, name := range append(submatches(listedFlag, help(t, command)), command) {
			if !regexp.MustCompile("[`[ ]" + name + "[`\\] ]").MatchString(reference) {
				t.Errorf("docs/commands.md lacks %q, from the help of %s", name, command)
			}
		}
	}
}
