package jq

import (
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/panics"
)

const (
	childArgument = "--worldstore-jq-child"
	readyMark     = 0 // the byte after which a child's output is responses

	// A child answers for the inputs that it has got through by then, so that a
	// slow program takes turns with the others.
	turnLength    = 100 * time.Millisecond
	maxTurnOutput = 4 << 20

	maxLeftOver = 64 << 20 // of heap, between requests
)

// response has the results of the first inputs, at least one; or else it says
// which input exceeded a limit, and the child must be killed.
type response struct {
	Results   []result
	Stopped   string
	StoppedAt int
}

type result struct {
	Value ecs.Value
	Error string
}

var inChild = len(os.Args) == 2 && os.Args[1] == childArgument

// A child takes over before main, so that this works in whatever links the
// package: worldctl, a studio's build of it, or a test.
func init() {
	if inChild {
		serveParent()
		os.Exit(0)
	}
}

// serveParent answers requests until its input closes, as it does however the
// parent ends. A panic in it ends only the child, which the parent reports.
func serveParent() {
	// Ctrl-C and systemd signal the children too, while the parent may want to finish.
	signal.Ignore(os.Interrupt, syscall.SIGTERM)
	requests := make(chan job)
	go func() {
		for decoder := gob.NewDecoder(os.Stdin); ; {
			var question job
			if panics.Catch(func() error { return decoder.Decode(&question) }) != nil {
				os.Exit(0)
			}
			requests <- question
		}
	}()
	_, err := os.Stdout.Write([]byte{readyMark})
	var w worker
	for encoder := gob.NewEncoder(os.Stdout); err == nil; {
		err = encoder.Encode(w.supervise(<-requests))
	}
}

// worker runs a child's programs.
type worker struct {
	programs map[string]*Program
	running  atomic.Pointer[progress]
}

type progress struct {
	input   int
	started time.Time
	limits  Limits
}

// supervise watches the time and the heap from outside the program, which may be
// in the middle of a built-in call that never returns.
func (w *worker) supervise(question job) response {
	w.running.Store(&progress{started: time.Now(), limits: question.Limits.resolve(len(question.Inputs[0]))})
	finished := make(chan response, 1)
	go func() {
		var answer response
		if err := panics.Catch(func() error { return w.work(question, &answer) }); err != nil {
			answer = response{Stopped: err.Error(), StoppedAt: w.running.Load().input}
		}
		if readMetric("/memory/classes/heap/objects:bytes") > maxLeftOver {
			debug.FreeOSMemory() // or it would count against the next program
		}
		finished <- answer
	}()
	for ticks := time.Tick(inspectEvery); ; {
		select {
		case answer := <-finished:
			return answer
		case <-ticks:
		}
		switch at := w.running.Load(); {
		case time.Since(at.started) > at.limits.Time:
			return response{Stopped: at.limits.tooSlow().Error(), StoppedAt: at.input}
		case readMetric("/memory/classes/heap/objects:bytes")+readMetric("/memory/classes/heap/stacks:bytes") > at.limits.Memory:
			return response{Stopped: at.limits.tooLarge().Error(), StoppedAt: at.input}
		}
	}
}

func (w *worker) work(question job, answer *response) (err error) {
	program := w.programs[question.Program]
	if program == nil {
		if program, err = compile(question.Program, question.IDs != nil); err != nil {
			return err
		}
		if w.programs == nil || len(w.programs) >= 16 {
			w.programs = map[string]*Program{}
		}
		if len(question.Program) <= 64<<10 { // what is kept counts against later programs
			w.programs[question.Program] = program
		}
	}
	start, turn, output, memory := time.Now(), turnLength, 0, int64(0)
	proceed := func(i int, limits Limits) bool {
		if i == 0 {
			turn += 10 * time.Since(start) // the next turn has to decode an edited object again
		} else if time.Since(start) > turn || output > maxTurnOutput {
			return false
		}
		if limits.Memory > memory+memory/8 {
			memory = limits.Memory
			debug.SetMemoryLimit(memory * 3 / 4) // so that garbage goes before it counts
		}
		w.running.Store(&progress{input: i, started: time.Now(), limits: limits})
		return true
	}
	return program.doHere(context.Background(), question, proceed, func(_ int, value ecs.Value, err error) error {
		next := result{Value: value}
		if err != nil {
			next.Error = fmt.Sprintf("%.2000s", err.Error())
		}
		answer.Results, output = append(answer.Results, next), output+len(value)
		return nil
	})
}
