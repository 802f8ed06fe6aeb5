package pgtest

import (
	"os"
	"os/exec"
	"strconv"
)

// watch returns a function that removes dir. Windows has no watchdog.
func watch(dir string) (remove func() error, err error) {
	return func() error { return os.RemoveAll(dir) }, nil
}

// killTree ends a process and its children at once.
func killTree(pid int) error {
	return exec.Command("taskkill", "/F", "/T", "/PID", strconv.Itoa(pid)).Run()
}
