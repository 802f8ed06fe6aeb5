package jq

import (
	"cmp"
	"context"
	"reflect"
	"runtime/metrics"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/itchyny/gojq"
)

// Limits bound one run of a program on one input. A zero field means the
// default. Each grows with the input so that a large replay converts.
type Limits struct {
	// Steps counts jq instructions, so it gives the same verdict on every
	// machine. The default is 20 million, plus 1,000 for each byte of input.
	Steps int64
	// Time is spent inside the program. The default is a minute, plus 10 µs for
	// each byte of input.
	Time time.Duration
	// Memory is in bytes, and counts what the program holds. The
	// default is 512 MiB, plus 64 for each byte of input.
	Memory int64
}

type limitsKey struct{}

// WithLimits returns a context under which programs have other limits than the defaults.
func WithLimits(ctx context.Context, limits Limits) context.Context {
	return context.WithValue(ctx, limitsKey{}, limits)
}

func baseLimits(ctx context.Context) Limits {
	base, _ := ctx.Value(limitsKey{}).(Limits)
	return base
}

func (l Limits) resolve(inputBytes int) Limits {
	n := int64(inputBytes)
	return Limits{
		Steps:  cmp.Or(l.Steps, 20e6) + 1000*n,
		Time:   cmp.Or(l.Time, time.Minute) + 10*time.Microsecond*time.Duration(n),
		Memory: cmp.Or(l.Memory, 512<<20) + 64*n,
	}
}

func (l Limits) tooSlow() error {
	return failf("%w: it was still running after %v; does it ever end?", ErrLimit, l.Time.Round(time.Millisecond))
}

func (l Limits) tooLarge() error {
	return failf("%w: it needs more than %d MiB of memory", ErrLimit, l.Memory>>20)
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

	machine gojq.Iter // gojq's state, which reaches every value that the program holds
	weighAt int64     // how much the process will have allocated when that is next weighed
}

func newMeter(ctx context.Context, limits Limits) *meter {
	m := &meter{Context: ctx, limits: limits}
	m.timer = time.AfterFunc(inspectEvery, func() { m.due.Store(true) })
	return m
}

// next runs the program up to its next result. Only that time counts.
func (m *meter) next() (result any, ok bool) {
	m.resumed = time.Now()
	result, ok = m.machine.Next()
	m.spent += time.Since(m.resumed)
	return result, ok
}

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
		return m.limits.tooSlow()
	}
	// The heap is shared with a game, so its growth only says when to look. A
	// child process has a heap of its own, and watches that.
	allocated := readMetric("/gc/heap/allocs:bytes")
	if inChild || allocated < m.weighAt {
		return nil
	}
	if m.weighAt > 0 && holdsMore(m.machine, m.limits.Memory) {
		return m.limits.tooLarge()
	}
	m.weighAt = readMetric("/gc/heap/allocs:bytes") + m.limits.Memory/2
	return nil
}

func readMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// holdsMore reports whether the values that gojq's machine reaches take more than
// limit bytes. Values hold no pointers; those past the machine's own stacks lead to code.
func holdsMore(machine any, limit int64) bool {
	seen := map[unsafe.Pointer]bool{}
	isNew := func(v reflect.Value, size int) bool {
		if size > 64 { // remembering a small one would cost more than it weighs
			if seen[v.UnsafePointer()] {
				return false
			}
			seen[v.UnsafePointer()] = true
		}
		limit -= int64(size)
		return true
	}
	var walk func(v reflect.Value, depth int)
	walk = func(v reflect.Value, depth int) {
		if limit < 0 || depth > maxProgramDepth {
			return
		}
		switch v.Kind() {
		case reflect.String:
			isNew(v, v.Len())
		case reflect.Interface:
			walk(v.Elem(), depth)
		case reflect.Pointer:
			if depth <= 1 { // the machine and its stacks
				walk(v.Elem(), depth)
			}
		case reflect.Struct:
			for i := range v.NumField() {
				walk(v.Field(i), depth+1)
			}
		case reflect.Slice:
			for i, fresh := 0, isNew(v, v.Cap()*int(v.Type().Elem().Size())); fresh && i < v.Len(); i++ {
				walk(v.Index(i), depth+1)
			}
		case reflect.Map:
			for members, fresh := v.MapRange(), isNew(v, 48*v.Len()); fresh && members.Next(); {
				walk(members.Key(), depth+1)
				walk(members.Value(), depth+1)
			}
		}
	}
	walk(reflect.ValueOf(machine), 0)
	return limit < 0
}
