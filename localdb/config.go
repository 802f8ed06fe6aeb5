package localdb

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
)

// Config says where the private server lives and how it starts. The zero value
// is the server that worldctl uses.
type Config struct {
	// Home is the folder that holds the server's files, in a subfolder named
	// "postgres". The default is WORLDSTORE_HOME, else "worldstore" in the
	// user's data folder.
	Home string

	// BinDir is the folder of the postgres, initdb and pg_ctl programs. The
	// default is WORLDSTORE_PG_BIN, else a search of PATH, pg_config and the
	// usual folders, else a download.
	BinDir string

	// Settings are PostgreSQL settings, such as "shared_buffers": "1GB". They
	// apply only if this call starts the server, and until it stops. Those that
	// say where it listens or keeps its data are refused.
	Settings map[string]string

	// Notify is given a sentence for the user before a download or a long wait,
	// and when this call has started the server. The default is silence.
	Notify func(message string)
}

func (c Config) cluster() (*pgcluster.Cluster, error) {
	home := cmp.Or(c.Home, os.Getenv("WORLDSTORE_HOME"))
	if home == "" {
		data, err := userDataDir()
		if err != nil {
			return nil, fmt.Errorf("no folder to keep it in (%w); set WORLDSTORE_HOME", err)
		}
		home = filepath.Join(data, "worldstore")
	}
	return pgcluster.At(filepath.Join(home, "postgres"))
}

func userDataDir() (string, error) {
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support
	}
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}

func (c Config) settings() map[string]string {
	settings := map[string]string{
		"shared_buffers":  "256MB",
		"max_wal_size":    "2GB", // a long import would otherwise checkpoint every few seconds
		"log_checkpoints": "off",

		"max_locks_per_transaction": "512", // room for project to make the tables of 2,000 components and more
	}
	for name, value := range c.Settings {
		settings[strings.ToLower(name)] = value
	}
	return settings
}

func (c Config) notify(message string) {
	if c.Notify != nil {
		c.Notify(message)
	}
}
