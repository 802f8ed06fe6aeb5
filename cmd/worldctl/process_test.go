package main

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// session runs worldctl as a process against one database, and watches that
// database through the library.
type session struct {
	t     *testing.T
	env   []string
	store *eventstore.Store
}

func newSession(t *testing.T, url string) *session {
	t.Helper()
	return &session{t: t, env: append(os.Environ(), commandEnv(t, url)...), store: openStore(t, url)}
}

func openStore(t *testing.T, url string) *eventstore.Store {
	t.Helper()
	store, err := eventstore.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(store.Close)
	return store
}

// command prepares a process, which is killed if it outlives the test or its patience.
func (s *session) command(args ...string) (cmd *exec.Cmd, stderr *bytes.Buffer) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	cmd, stderr = exec.CommandContext(ctx, "worldctl", args...), &bytes.Buffer{}
	cmd.Env, cmd.Stderr = s.env, stderr
	return cmd, stderr
}

// run returns the output of a command that must succeed.
func (s *session) run(args ...string) string {
	s.t.Helper()
	cmd, stderr := s.command(args...)
	stdout, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("worldctl %q: %v\n%s", args, err, stderr)
	}
	return string(stdout)
}

func (s *session) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) await(what string, done func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitHead waits until a tick is durable, and returns the world as it then is.
func (s *session) awaitHead(name string, tick ecs.Tick) (w eventstore.World) {
	s.t.Helper()
	s.await("the head", func() bool {
		log, err := s.store.Log(s.t.Context(), name)
		if err == nil {
			w, err = log.World(s.t.Context())
		}
		return err == nil && !w.Empty && w.Head >= tick
	})
	return w
}

// status is the exit status behind the error of a process, or -1.
func status(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -1
	}
	return 0
}
