package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Git for Windows turns LF into CR LF unless the repository says otherwise.
func TestACheckoutKeepsLineEnds(t *testing.T) {
	t.Parallel()
	requireProgram(t, "git")
	if _, err := os.Stat(filepath.Join(repository, ".git")); err != nil {
		t.Skip("this is not a clone")
	}
	text, err := exec.CommandContext(t.Context(), "git", "-c", "core.autocrlf=true", "cat-file", "--filters", "HEAD:./testdata/match.jsonl").CombinedOutput()
	if err != nil || strings.Contains(string(text), "\r") {
		t.Errorf("got %q, %v", text, err)
	}
}
