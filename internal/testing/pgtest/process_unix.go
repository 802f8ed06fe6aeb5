//go:build unix

package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// watchdog waits for its standard input to end, which happens however the test
// binary exits. It checks each process's name in case a pid file is stale.
const watchdog = `
read -r _
for try in 1 2 3 4 5 6 7 8 9 10; do
	alive=
	for pid in $(find "$0" -name '*.pid' -exec head -n 1 {} \;); do
		case $(cat "/proc/$pid/comm" || ps -o comm= -p "$pid") in
		*postgres | *pgbouncer) kill -QUIT "$pid" && alive=yes ;;
		esac
	done
	[ -z "$alive" ] && break
	sleep 1
done
rm -rf "$0"
`

// watch returns a function that stops the servers in dir and removes it. The
// same happens if this process ends first.
func watch(dir string) (remove func() error, err error) {
	cmd := exec.Command("/bin/sh", "-c", watchdog, dir)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of Ctrl-C
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() error {
		_ = stdin.Close()
		return cmd.Wait()
	}, nil
}

// killTree sends SIGKILL to a process and its children. Each of PostgreSQL's
// children leads a process group of its own, so one signal cannot reach them all.
func killTree(pid int) error {
	// Stopped, the parent can neither fork another child nor reap one.
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		return err
	}
	table, listErr := exec.Command("ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	for line := range strings.Lines(string(table)) {
		var child, parent int
		if _, err := fmt.Sscan(line, &child, &parent); err == nil && parent == pid {
			_ = syscall.Kill(child, syscall.SIGKILL) // it may have just exited
		}
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return err
	}
	return listErr
}
