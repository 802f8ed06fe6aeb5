package jq

import (
	"io"
	"os/exec"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

// IsolateFor isolates programs until a test ends. The test must not be parallel.
func IsolateFor(t testing.TB) {
	Isolate()
	t.Cleanup(func() { isolated.Store(false) })
}

// KillIdleChildren kills the children that wait for work, and counts them.
func KillIdleChildren() int {
	for range len(idle) {
		c := <-idle
		_ = c.cmd.Process.Kill()
		idle <- c
	}
	return len(idle)
}

// StartBusyChild returns a child that has been sent a program, and the pipe that it was sent on.
func StartBusyChild(program string) (*exec.Cmd, io.Closer, error) {
	c, err := startChild()
	if err != nil {
		return nil, nil, err
	}
	return c.cmd, c.input, c.requests.Encode(job{Program: program, Inputs: []ecs.Value{""}, Limits: Limits{Time: time.Hour}})
}
