package jq

import (
	"bufio"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/errkind"
)

const (
	maxChildren   = 4       // at work at once, each with its own limit of memory
	maxBatch      = 2048    // inputs in one request
	maxBatchBytes = 1 << 20 // of inputs in one request, past the first
	shutdownGrace = time.Second
	// silenceLimit is how long a child may overrun before it is taken to be frozen.
	silenceLimit = 30 * time.Second
)

var (
	isolated atomic.Bool
	turns    = semaphore.NewWeighted(maxChildren)
	idle     = make(chan *child, maxChildren)
)

// Isolate makes all programs run in child processes from now on, so that none can
// exhaust this one's memory or outlast its context. The children are copies of
// this executable, which never reach their main. They start when first needed,
// and end when this process does.
//
// It applies to the whole process because the paths of a schema's refs run
// without a context. A library must not call it on its host's behalf.
func Isolate() { isolated.Store(true) }

// Isolated reports whether [Isolate] has been called, so that each call of a program costs a round trip.
func Isolated() bool { return isolated.Load() }

type shutdownKey struct{}

// WithShutdown returns a context under which, once shutdown is done, an isolated
// program gets only a second for each input.
func WithShutdown(ctx, shutdown context.Context) context.Context {
	return context.WithValue(ctx, shutdownKey{}, shutdown)
}

func (j job) doInChild(ctx context.Context, take func(int, ecs.Value, error) error) error {
	for done := 0; done < j.runs(); {
		answer, err := ask(ctx, j.part(done))
		if answer.Stopped != "" {
			err = failf("%w", errkind.Errorf(ErrLimit, "%s", answer.Stopped))
		}
		if err != nil {
			return cmp.Or(take(done+answer.StoppedAt, "", err), err)
		}
		for _, result := range answer.Results {
			var err error
			if result.Error != "" {
				err = failf("%s", result.Error)
			}
			if taken := take(done, result.Value, err); taken != nil || j.endsWith(result.Value, err) {
				return taken
			}
			done++
		}
	}
	return nil
}

// part returns as much of the job, from one run on, as goes in a request.
func (j job) part(first int) job {
	if j.Steps != nil {
		j.Skip = first
		return j
	}
	end, size := first+1, len(j.Inputs[first])
	for ; end < min(len(j.Inputs), first+maxBatch) && size+len(j.Inputs[end]) <= maxBatchBytes; end++ {
		size += len(j.Inputs[end])
	}
	if j.Inputs = j.Inputs[first:end]; j.IDs != nil {
		j.IDs = j.IDs[first:end]
	}
	return j
}

// ask waits its turn for a child and has it answer one request.
func ask(ctx context.Context, question job) (answer response, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if shutdown, ok := ctx.Value(shutdownKey{}).(context.Context); ok {
		defer context.AfterFunc(shutdown, func() {
			time.AfterFunc(shutdownGrace, func() { cancel(fmt.Errorf("the jq program was cut off by a shutdown: %w", context.Canceled)) })
		})()
	}
	if turns.Acquire(ctx, 1) != nil {
		return answer, interruption(ctx)
	}
	defer turns.Release(1)
	limits := question.Limits.resolve(question.size())
	defer time.AfterFunc(limits.Time+silenceLimit, func() { cancel(limits.tooSlow()) }).Stop()

	for {
		var c *child
		select {
		case c = <-idle:
		default:
			if c, err = startChild(); err != nil {
				return answer, fmt.Errorf("start a process for the jq program: %w", err)
			}
		}
		spare := context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })
		answer, err = c.exchange(question)
		if spare() && err == nil && answer.Stopped == "" {
			c.used = true
			idle <- c
			return answer, nil
		}
		_ = c.cmd.Process.Kill() // it may have ended already
		exit := c.cmd.Wait()
		switch {
		case err == nil:
			return answer, nil
		case ctx.Err() != nil:
			return response{}, interruption(ctx)
		case !c.used: // one that was used may have been killed while idle
			return response{}, failf("%w: its process ended (%w) on this or a later value, as when it runs out of memory", ErrLimit, cmp.Or(exit, err))
		}
	}
}

// interruption returns why ctx ended: its own error, unless this package ended it.
func interruption(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.Is(cause, ErrLimit) || errors.Is(cause, ctx.Err()) {
		return cause
	}
	return ctx.Err()
}

// child is the parent's end of a child process.
type child struct {
	cmd       *exec.Cmd
	input     io.Closer
	requests  *gob.Encoder
	output    *bufio.Reader
	responses *gob.Decoder
	used      bool
}

func startChild() (*child, error) {
	path, err := os.Executable()
	if runtime.GOOS == "linux" {
		path, err = "/proc/self/exe", nil // still this build after a deployment has replaced the file
	}
	cmd := &exec.Cmd{Path: path, Args: []string{os.Args[0], childArgument}}
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(err, inErr, outErr); err != nil {
		return nil, err
	}
	output := bufio.NewReader(stdout)
	return &child{cmd: cmd, input: stdin, requests: gob.NewEncoder(stdin), output: output, responses: gob.NewDecoder(output)}, cmd.Start()
}

func (c *child) exchange(question job) (answer response, err error) {
	if !c.used {
		// A studio's packages may print as they start, before ours gets to run.
		if _, err := c.output.ReadString(readyMark); err != nil {
			return answer, err
		}
	}
	if err := c.requests.Encode(question); err != nil {
		return answer, err
	}
	err = c.responses.Decode(&answer)
	return answer, err
}
