package pgtest

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/localdb"
)

// stopSharedServer is replaced by whatever starts one.
var stopSharedServer = func() error { return nil }

// host is the one server that this test binary's databases share.
type host struct {
	url   string
	nodes []node // of the Citus cluster that it coordinates, if any, itself last
}

var sharedHost = sync.OnceValues(func() (h host, err error) {
	if h.url, err = findServer(); err == nil {
		err = withConn(h.url, h.findNodes)
	}
	return h, err
})

func mustHost(t testing.TB) host {
	t.Helper()
	h, err := sharedHost()
	must(t, err)
	return h
}

func findServer() (string, error) {
	if given := os.Getenv("WORLDSTORE_TEST_URL"); given != "" {
		if u, err := url.Parse(given); err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
			return "", errors.New("WORLDSTORE_TEST_URL must be a URL such as postgres://user@host:5432/postgres")
		}
		return given, nil
	}
	// Whoever names the programs wants that version tested, Docker or not.
	if os.Getenv(pgcluster.BinEnv) == "" && dockerAnswers() {
		return startContainer()
	}
	return startLocal()
}

func startLocal() (string, error) {
	home, err := scratchDir()
	if err != nil {
		return "", err
	}
	config := localdb.Config{
		Home:     home,
		Settings: map[string]string{"fsync": "off", "full_page_writes": "off", "max_connections": "500"},
	}
	stopSharedServer = func() error {
		_, err := localdb.Stop(context.Background(), config)
		return err
	}
	return localdb.Start(context.Background(), config)
}

func dockerAnswers() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "docker", "version", "--format", "{{.Server.Os}}").Output()
	return err == nil && strings.TrimSpace(string(out)) == "linux"
}

// startContainer leaves testcontainers to a program of its own, so that no test
// binary has to link it. That program ends with its standard input, and so with us.
func startContainer() (string, error) {
	cmd := exec.Command("go", "run", "github.com/worldstore/worldstore/internal/testing/pgtest/container")
	cmd.Dir = moduleRoot
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return "", err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	stop := func() error {
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("PostgreSQL container: %w\n%s", err, &stderr)
		}
		return nil
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return "", errors.Join(stop(), fmt.Errorf("no URL from the container (%w); set WORLDSTORE_TEST_URL or %s to test without Docker", err, pgcluster.BinEnv))
	}
	stopSharedServer = stop
	return strings.TrimSpace(line), nil
}
