package localdb

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
)

const (
	database = "worldstore"

	// patience is how long a wait may last before the user is told of it.
	patience = 5 * time.Second
	// maxWait bounds a wait for the server to recover from a crash or to stop.
	maxWait = 10 * time.Minute
)

// Resolve returns url if it is not empty, else WORLDSTORE_URL if that is set,
// else the result of [Start]. It neither checks nor migrates a database named by URL.
func Resolve(ctx context.Context, url string, config Config) (string, error) {
	if url = cmp.Or(url, os.Getenv("WORLDSTORE_URL")); url != "" {
		return url, nil
	}
	return Start(ctx, config)
}

// Start returns the URL of the private server's database, migrated and ready for
// use. It creates the server, starts it or lets it recover from a crash as
// needed. The URL suits both pgx and psql, and is the same after a restart.
//
// The server keeps running until [Stop], also if ctx ends or this process exits.
// Any number of goroutines and processes may call Start at once.
func Start(ctx context.Context, config Config) (url string, err error) {
	defer wrap(&err, "start")
	if err := pgcluster.CheckSettings(config.Settings); err != nil {
		return "", fmt.Errorf("Config.Settings: %w", err)
	}
	cluster, err := config.cluster()
	if err != nil {
		return "", err
	}
	if err := cluster.MakeDir(); err != nil {
		return "", err
	}
	unlock, err := lock(ctx, cluster, config)
	if err != nil {
		return "", err
	}
	defer unlock()
	if err := bringUp(ctx, cluster, config); err != nil {
		return "", err
	}
	url = cluster.URL(database)
	if err := migrate(ctx, url); err != nil {
		return "", err
	}
	return url, nil
}

// Stop shuts the private server down cleanly, ending its sessions, and waits for
// it to exit. It reports whether the server was running. The data is kept.
func Stop(ctx context.Context, config Config) (stopped bool, err error) {
	defer wrap(&err, "stop")
	cluster, err := config.cluster()
	if err != nil {
		return false, err
	}
	if _, err := os.Stat(cluster.Dir()); os.IsNotExist(err) {
		return false, nil
	}
	unlock, err := lock(ctx, cluster, config)
	if err != nil {
		return false, err
	}
	defer unlock()
	running, err := cluster.Running()
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if err := cluster.Stop(ctx); err != nil {
		return false, err
	}
	return running, nil
}

// Info describes the private server.
type Info struct {
	// Running is whether the server is up. It may still be starting or stopping.
	Running bool
	// PID is the id of the server's main process, or 0 if it is not running.
	PID int
	// Version is the major version of PostgreSQL that the data belongs to, or 0
	// if the server has not been created.
	Version int
	// URL is what [Start] returns.
	URL string
	// DataDir and LogFile are the paths of the server's data and of its log.
	DataDir, LogFile string
}

// Status describes the private server. It starts and creates nothing.
func Status(config Config) (info Info, err error) {
	defer wrap(&err, "inspect")
	cluster, err := config.cluster()
	if err != nil {
		return Info{}, err
	}
	info = Info{URL: cluster.URL(database), DataDir: cluster.DataDir(), LogFile: cluster.LogFile()}
	if info.Version, err = cluster.Major(); err != nil {
		return Info{}, err
	}
	alive, err := cluster.Running()
	if err != nil {
		return Info{}, err
	}
	if alive {
		info.PID = cluster.PID()
		info.Running = info.PID != 0
	}
	return info, nil
}

// lock makes callers of Start and Stop take turns. The operating system frees
// the lock of a process that is killed.
func lock(ctx context.Context, cluster *pgcluster.Cluster, config Config) (unlock func(), err error) {
	file := flock.New(filepath.Join(cluster.Dir(), "control.lock"))
	err = wait(ctx, config, "waiting for another command that is starting or stopping the local database", file.TryLock)
	if err != nil {
		return nil, err
	}
	return func() { _ = file.Unlock() }, nil
}

// wait polls check, and tells the user once if that takes long.
func wait(ctx context.Context, config Config, message string, check func() (bool, error)) error {
	began, told := time.Now(), false
	return pgcluster.Poll(ctx, func() (bool, error) {
		done, err := check()
		if !done && err == nil && !told && time.Since(began) > patience {
			config.notify(message)
			told = true
		}
		return done, err
	})
}

func wrap(err *error, verb string) {
	if *err != nil {
		*err = fmt.Errorf("%s the local database: %w", verb, *err)
	}
}
