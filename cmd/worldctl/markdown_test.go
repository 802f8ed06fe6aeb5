package main

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func pages(t *testing.T) []string {
	t.Helper()
	var all []string
	for _, pattern := range []string{"README.md", "docs/*.md"} {
		found, err := filepath.Glob(filepath.Join(repository, pattern))
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, found...)
	}
	if len(all) == 0 {
		t.Fatal("found no pages")
	}
	return all
}

// block is a fenced block of a page.
type block struct {
	line, end int // of the fences
	language  string
	option    string // the rest of the info string
	lines     []string
}

func (b block) text() string { return strings.Join(b.lines, "\n") + "\n" }

func blocks(t *testing.T, page string) []block {
	t.Helper()
	var (
		all    []block
		open   *block
		indent string
	)
	for i, line := range strings.Split(readFile(t, page), "\n") {
		info, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &block{line: i + 1}
			indent, _, _ = strings.Cut(line, "`")
			open.language, open.option, _ = strings.Cut(info, " ")
		case fence:
			open.end = i + 1
			all, open = append(all, *open), nil
		case open != nil:
			open.lines = append(open.lines, strings.TrimPrefix(line, indent))
		}
	}
	if open != nil {
		t.Fatalf("%s:%d: this block is never closed", page, open.line)
	}
	return all
}

// step is one command of a console block, with the output shown for it.
type step struct {
	line            int
	command, output string
	stdin           string
	anyOutput       bool
}

func steps(t *testing.T, page string, b block) []step {
	t.Helper()
	var all []step
	for i, line := range b.lines {
		command, isCommand := strings.CutPrefix(line, "$ ")
		last := len(all) - 1
		switch {
		case last >= 0 && unfinished(all[last].command):
			all[last].command += "\n" + line
		case isCommand:
			all = append(all, step{line: b.line + 1 + i, command: command})
		case last < 0:
			t.Fatalf("%s:%d: a console block starts with a command, after \"$ \"", page, b.line)
		default:
			all[last].output += line + "\n"
		}
	}
	return all
}

var (
	hereDocument = regexp.MustCompile(`<<\s*['"]?(\w+)`)
	closedText   = regexp.MustCompile(`(?s)\\.|'[^']*'|"(\\.|[^"\\])*"|\s#[^\n]*`)
	errorLine    = regexp.MustCompile(`(?m)^worldctl: `)
)

func unfinished(command string) bool {
	if m := hereDocument.FindStringSubmatch(command); m != nil {
		return !strings.HasSuffix(command, "\n"+m[1])
	}
	return strings.ContainsAny(closedText.ReplaceAllString(command, ""), `'"\`) || strings.HasSuffix(command, "|")
}

// quotedEllipsis takes in the spaces after it, which may only align a column.
var quotedEllipsis = regexp.MustCompile(`(\\\.){3} *`)

func outputMatches(want, got string) bool {
	var pattern strings.Builder
	for line := range strings.Lines(strings.TrimRight(want, "\n")) {
		if line = strings.TrimRight(line, " \n"); strings.TrimSpace(line) == "..." {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(quotedEllipsis.ReplaceAllString(regexp.QuoteMeta(line), ".*") + ` *\n`)
		}
	}
	return regexp.MustCompile(`\A` + pattern.String() + `\n*\z`).MatchString(got + "\n")
}

// squeeze drops blank lines, indentation and alignment. Every line of the
// result has a newline on both sides.
func squeeze(code string) string {
	var b strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			b.WriteString("\n" + strings.Join(words, " "))
		}
	}
	return b.String() + "\n"
}

// anyHolds reports whether one of the sources has all the parts, in order.
func anyHolds(sources, parts []string) bool {
	for _, rest := range sources {
		found := true
		for i := 0; found && i < len(parts); i++ {
			_, rest, found = strings.Cut(rest, parts[i])
		}
		if found {
			return true
		}
	}
	return false
}

func TestOutputPatterns(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		want, got string
		match     bool
	}{
		{"a\nb", "a\nb\n", true},
		{"a", "a\nb\n", false},
		{"b", "a\nb\n", false},
		{"a\n...\nd", "a\nb\nc\nd\n", true},
		{"a\n...\nd", "a\nd\n", true},
		{"a ... d", "a b c d\n", true},
		{"a  ...      d", "a  bbbbbbb  d\n", true},
		{"a...d", "a\nd\n", false},
		{"a.c", "abc\n", false},
		{"", "a\n", false},
		{"", "", true},
	} {
		if got := outputMatches(c.want, c.got); got != c.match {
			t.Errorf("outputMatches(%q, %q) = %v", c.want, c.got, got)
		}
	}
}
