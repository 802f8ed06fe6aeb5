//go:build unix

package pgcluster

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// Account is the user that a server runs as. The zero value is the caller.
type Account struct {
	other *syscall.Credential
}

// AccountFor returns the account to run a server on dataDir. That is the caller,
// unless the caller is root, whom PostgreSQL refuses: then it is the owner of
// dataDir, or else "postgres" or "nobody".
func AccountFor(dataDir string) (Account, error) {
	if os.Geteuid() != 0 {
		return Account{}, nil
	}
	if info, err := os.Stat(dataDir); err == nil {
		if owner := ownerOf(info); owner.Uid != 0 {
			return Account{owner}, nil
		}
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.ParseInt(found.Uid, 10, 64)
		gid, gidErr := strconv.ParseInt(found.Gid, 10, 64)
		if uidErr == nil && gidErr == nil && uid != 0 {
			return Account{&syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, nil
		}
	}
	return Account{}, errors.New(`PostgreSQL refuses to run as root, and there is no "postgres" or "nobody" account to run it as; create one with: useradd --system postgres`)
}

func ownerOf(info fs.FileInfo) *syscall.Credential {
	stat := info.Sys().(*syscall.Stat_t)
	return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
}

// Command prepares a program to run as the account, in a session of its own so
// that Ctrl-C in the caller's terminal does not reach it.
func (a Account) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := command(ctx, program, args)
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: a.other}
	return cmd
}

// Own gives path to the account.
func (a Account) Own(path string) error {
	if a.other == nil {
		return nil
	}
	return os.Lchown(path, int(a.other.Uid), int(a.other.Gid))
}

// adopt gives the account a data directory that root has copied into place.
func (a Account) adopt(dir string) error {
	info, err := os.Stat(dir)
	if err != nil || a.other == nil || ownerOf(info).Uid != 0 {
		return err
	}
	dir = resolveLinks(dir)
	// The top folder goes last, so that an interrupted run is repeated.
	err = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		return a.Own(path)
	})
	if err != nil {
		return err
	}
	return a.Own(dir)
}

// trusts reports whether a file belongs to the account or to the caller.
func (a Account) trusts(info fs.FileInfo) bool {
	uid := ownerOf(info).Uid
	return int(uid) == os.Geteuid() || a.other != nil && uid == a.other.Uid
}

// reach returns a path by which cmd can use dir, a folder of the account's.
//
// The account cannot pass through a 0700 folder of root's, such as /root. Linux
// lets it start from a descriptor that root has opened, so the data stays where
// it was asked to be and no folder's permissions are widened.
func (a Account) reach(cmd *exec.Cmd, dir string) (string, error) {
	if a.other == nil {
		return dir, nil
	}
	closed := a.closedParent(dir)
	if closed == "" {
		return dir, nil
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("PostgreSQL cannot run as root, and its account cannot enter %s; set WORLDSTORE_HOME to a folder outside it", closed)
	}
	file, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	return fmt.Sprintf("/proc/self/fd/%d", 2+len(cmd.ExtraFiles)), nil
}

// closedParent returns a folder above path that the account may not enter, if any.
func (a Account) closedParent(path string) string {
	for path != "/" {
		path = filepath.Dir(path)
		info, err := os.Stat(path)
		if err != nil {
			return path
		}
		enter := fs.FileMode(0o001)
		if owner := ownerOf(info); owner.Uid == a.other.Uid {
			enter = 0o100
		} else if owner.Gid == a.other.Gid {
			enter = 0o010
		}
		if info.Mode()&enter == 0 {
			return path
		}
	}
	return ""
}
