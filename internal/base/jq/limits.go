package jq

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// Limits bound one run of a program on one input. A zero field means the
// default, which grows with the input so that a large replay converts.
type Limits struct {
	// Steps counts jq instructions, so it gives the same verdict on every
	// machine. The default is 20 million, plus 1,000 for each byte of input.
	Steps int64
	// Time is spent inside the program. The default is a minute, plus 10 µs for
	// each byte of input.
	Time time.Duration
	// Memory is in bytes, measured as the growth of the process's live heap. The
	// default is 512 MiB, plus 64 for each byte of input.
	Memory int64
}

type limitsKey struct{}

// WithLimits returns a context under which no program exceeds the non-zero
// fields of limits, whatever it was compiled with.
func WithLimits(ctx context.Context, limits Limits) context.Context {
	return context.WithValue(ctx, limitsKey{}, limits)
}

func (l Limits) resolve(ctx context.Context, inputBytes int64) Limits {
	ceiling, _ := ctx.Value(limitsKey{}).(Limits)
	return Limits{
		Steps:  pick(l.Steps, 20e6+1000*inputBytes, ceiling.Steps),
		Time:   pick(l.Time, time.Minute+10*time.Microsecond*time.Duration(inputBytes), ceiling.Time),
		Memory: pick(l.Memory, 512<<20+64*inputBytes, ceiling.Memory),
	}
}

func pick[T ~int64](chosen, fallback, ceiling T) T {
	if chosen <= 0 {
		chosen = fallback
	}
	if ceiling > 0 {
		return min(chosen, ceiling)
	}
	return chosen
}

// inspectEvery is how often a running program has its time and memory checked.
// Most runs end long before the first check and never pay for one.
const inspectEvery = 2 * time.Millisecond

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// meter enforces the limits. gojq calls Done before every instruction, which
// makes a context the place to count them. Only the running goroutine uses a
// meter; the timer just raises the due flag.
type meter struct {
	context.Context
	limits Limits
	err    error
	steps  int64

	timer   *time.Timer
	due     atomic.Bool
	spent   time.Duration
	resumed time.Time

	heapFloor int64 // the smallest heap seen; 0 before the first check
	collectAt int64 // the heap size at which to tell garbage from live data
}

func newMeter(ctx context.Context, limits Limits, inputBytes int) *meter {
	m := &meter{Context: ctx, limits: limits.resolve(ctx, int64(inputBytes))}
	m.timer = time.AfterFunc(inspectEvery, func() { m.due.Store(true) })
	return m
}

func (m *meter) resume() error {
	m.resumed = time.Now()
	return m.Context.Err()
}

func (m *meter) pause() { m.spent += time.Since(m.resumed) }
func (m *meter) stop()  { m.timer.Stop() }

// Err returns the reason why the program was stopped, if it was.
func (m *meter) Err() error { return m.err }

// Done counts one instruction, and returns a closed channel to stop the program.
func (m *meter) Done() <-chan struct{} {
	if m.steps++; m.steps > m.limits.Steps {
		m.err = failf("%w: it was still running after %d steps; does it ever end?", ErrLimit, m.limits.Steps)
	} else if m.due.Load() && m.err == nil {
		m.err = m.inspect()
		m.due.Store(false)
		m.timer.Reset(inspectEvery)
	}
	if m.err != nil {
		return closed
	}
	return nil
}

func (m *meter) inspect() error {
	if err := m.Context.Err(); err != nil {
		return err
	}
	if m.spent+time.Since(m.resumed) > m.limits.Time {
		return failf("%w: it was still running after %v; does it ever end?", ErrLimit, m.limits.Time.Round(time.Millisecond))
	}
	heap := heapBytes()
	if m.heapFloor == 0 || heap < m.heapFloor {
		m.heapFloor, m.collectAt = heap, heap+m.limits.Memory
	}
	if heap <= m.collectAt {
		return nil
	}
	// Garbage is not the program's fault, so only what survives a collection counts.
	runtime.GC()
	heap = heapBytes()
	if heap-m.heapFloor > m.limits.Memory {
		return failf("%w: it needs more than %d MiB of memory", ErrLimit, m.limits.Memory>>20)
	}
	m.collectAt = max(m.collectAt, heap+m.limits.Memory/2)
	return nil
}

func heapBytes() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
