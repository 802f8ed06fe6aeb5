//go:build unix

package pgcluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// aliveFile is locked through a descriptor that every process of the server
// inherits, so the kernel frees the lock exactly when the last one ends. A
// process id says less: it outlives a zombie and is reused after a reboot.
func (c *Cluster) aliveFile() string { return filepath.Join(c.dir, "server.lock") }

// Running reports whether any process of a server that [Cluster.Start] ran is alive.
func (c *Cluster) Running() (bool, error) {
	file, err := os.Open(c.aliveFile())
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	locked, err := tryLock(file, syscall.LOCK_SH)
	return err == nil && !locked, err
}

func tryLock(file *os.File, mode int) (bool, error) {
	err := syscall.Flock(int(file.Fd()), mode|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return true, nil
}

// claim hands the lock on aliveFile to cmd, and clears what a killed server left.
func (c *Cluster) claim(ctx context.Context, cmd *exec.Cmd) error {
	file, err := os.OpenFile(c.aliveFile(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	if err := Poll(ctx, func() (bool, error) { return tryLock(file, syscall.LOCK_EX) }); err != nil {
		return err
	}
	// PostgreSQL refuses to start while any process has the id in its lock
	// files. They stay if that might be a server started here by hand.
	if pid := c.PID(); pid == 0 || c.worksElsewhere(pid) {
		_ = os.Remove(c.pidFile())
		_ = os.Remove(filepath.Join(c.SocketDir(), socketName+".lock"))
	}
	return nil
}

// isPostgres reports whether pid is a live PostgreSQL process. Without /proc it
// can only tell whether the process exists.
func isPostgres(pid int) bool {
	if runtime.GOOS != "linux" {
		return syscall.Kill(pid, 0) == nil
	}
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := strings.Cut(string(stat), " (postgres) ")
	fields := strings.Fields(rest)
	if len(fields) < 7 {
		return false
	}
	// A killed process frees its locks before it becomes a zombie, but after it is flagged as exiting.
	const exiting = 0x4
	flags, _ := strconv.ParseUint(fields[6], 10, 64)
	return fields[0] != "Z" && flags&exiting == 0
}

// worksElsewhere reports whether pid is known to belong to another cluster.
// A server's working directory is its data directory.
func (c *Cluster) worksElsewhere(pid int) bool {
	theirs, err := os.Stat(fmt.Sprintf("/proc/%d/cwd", pid))
	if err != nil {
		return false
	}
	ours, err := os.Stat(c.DataDir())
	return err == nil && !os.SameFile(theirs, ours)
}

// interrupt asks for PostgreSQL's "fast" shutdown.
func (c *Cluster) interrupt(_ context.Context, pid int) error {
	if c.worksElsewhere(pid) {
		return nil
	}
	if err := syscall.Kill(pid, syscall.SIGINT); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("signal PostgreSQL, process %d: %w", pid, err)
	}
	return nil
}

func syncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
