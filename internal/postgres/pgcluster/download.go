package pgcluster

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"

	embeddedpostgres "github.com/fergusstrange/embedded-postgres/v2"
)

const downloadTimeout = 15 * time.Minute

var pinnedVersions = map[int]embeddedpostgres.PostgresVersion{
	15: embeddedpostgres.V15,
	16: embeddedpostgres.V16,
	17: embeddedpostgres.V17,
	18: embeddedpostgres.V18,
}

// buildNeeds says what the pinned builds take from each system.
var buildNeeds = map[string]string{
	"linux":   "glibc 2.36 (Debian 12, Ubuntu 24.04) or musl 1.2.4, or later",
	"darwin":  "macOS 15 or later",
	"windows": "the Visual C++ runtime (`winget install Microsoft.VCRedist.2015+.x64`)",
}

func (f Finder) download(ctx context.Context, major int) (Binaries, error) {
	version, ok := pinnedVersions[cmp.Or(major, newestMajor)]
	if !ok {
		return Binaries{}, fmt.Errorf("only versions %d to %d can be downloaded", oldestMajor, newestMajor)
	}
	request := embeddedpostgres.BinaryRequest{Version: version, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH}
	build, err := f.Cached.Acquire(ctx, request)
	if err != nil {
		f.Notify(fmt.Sprintf("%s is not installed; downloading a checksum-pinned build of PostgreSQL %d, once", wanted(major), cmp.Or(major, newestMajor)))
		if build, err = f.Download.Acquire(ctx, request); err != nil {
			return Binaries{}, err
		}
	}
	// The lease only guards against pruning the cache, which nothing does to ours.
	if build.Release != nil {
		defer func() { _ = build.Release() }()
	}
	bin, err := f.inspect(ctx, filepath.Join(build.Dir, "bin"), major)
	if err != nil {
		err = fmt.Errorf("%w\nThe downloaded build needs %s", err, buildNeeds[runtime.GOOS])
	}
	return bin, err
}

// pinnedBuilds is embedded-postgres's downloader with a cache that the server's
// account can read.
type pinnedBuilds struct {
	offline bool
}

func (p pinnedBuilds) Acquire(ctx context.Context, request embeddedpostgres.BinaryRequest) (*embeddedpostgres.Installation, error) {
	root := os.Geteuid() == 0
	cache := "/var/cache" // root's own cache is below a folder that the account cannot enter
	if !root {
		var err error
		if cache, err = os.UserCacheDir(); err != nil {
			return nil, err
		}
	}
	cache = filepath.Join(cache, "worldstore")
	build, err := embeddedpostgres.DownloadProvider{
		CacheDir: cache,
		Offline:  p.offline,
		Client:   &http.Client{Timeout: downloadTimeout},
	}.Acquire(ctx, request)
	if err != nil || !root {
		return build, err
	}
	if err := publish(cache, build.Dir); err != nil {
		_ = build.Release()
		return nil, err
	}
	return build, nil
}

// publish lets every account read and run the build in dir, which lies below
// cache. The downloader makes its folders private.
func publish(cache, dir string) error {
	for parent := filepath.Dir(dir); len(parent) >= len(cache); parent = filepath.Dir(parent) {
		if err := os.Chmod(parent, 0o755); err != nil {
			return err
		}
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		mode := info.Mode().Perm()
		return os.Chmod(path, mode|mode&0o500>>3|mode&0o500>>6)
	})
}
