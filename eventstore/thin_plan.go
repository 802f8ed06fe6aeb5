package eventstore

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/delta"
)

// A step of thinning ends with the first interval by which it has read, or kept, so many bytes.
const (
	thinInputSize  = 128 << 20
	thinOutputSize = 16 << 20
)

// planThin works out the next step of a job, or returns nil if there is none.
func (v *view) planThin(ctx context.Context, job *thinning) (*ownCopy, error) {
	if v.world.Empty {
		return nil, nil
	}
	if err := v.checkSpans(); err != nil {
		return nil, err
	}
	spans, err := v.thinnedSpans(ctx)
	if err != nil {
		return nil, err
	}
	tagged, err := v.taggedTicks(ctx, 0, int64(v.world.Head))
	if err != nil {
		return nil, err
	}
	start, err := v.thinStart(ctx, job, spans, tagged)
	if err != nil {
		return nil, err
	}
	last, closed, err := v.thinEnd(ctx, job, start)
	if err != nil || last.Tick <= start.Tick {
		return nil, err
	}
	t := newThinner(job.step, job.keep, tagged, start)
	if err := v.feed(ctx, t, last.Tick, closed); err != nil || t.whole.commits == 0 {
		return nil, err
	}
	c, err := v.finishThin(ctx, t)
	for _, s := range spans {
		if err == nil && int64(s.To) == start.Tick && s.extensible && s.Every == job.step && slices.Equal(s.KeepComponents, job.keep) {
			c.thinned.extends = s.source
		}
	}
	return c, err
}

// thinStart returns the commit after which a job has work. That commit stays as it is.
func (v *view) thinStart(ctx context.Context, job *thinning, spans []thinnedSpan, tagged []int64) (layout.Header, error) {
	after := max(job.reached, int64(v.world.First))
	for _, s := range spans {
		dropsKept := slices.ContainsFunc(s.KeepComponents, func(name string) bool { return !slices.Contains(job.keep, name) })
		done := s.Every == Step{} || slices.Contains(job.coarser, s.Every) || s.Every.multipleOf(job.step) && !dropsKept
		if !done || int64(s.To) <= after {
			continue
		}
		// Spans may lie apart by ticks that have no commit.
		if next, err := v.commitsAfter(ctx, after, 1); err != nil {
			return layout.Header{}, err
		} else if len(next) == 0 || next[0].Tick < int64(s.From) {
			break
		}
		if job.step == (Step{}) { // the state at an earlier end, or under a tag that is gone, goes too
			untagged, found, err := v.firstAfter(ctx, after, int64(s.To), func(h layout.Header) bool { return !slices.Contains(tagged, h.Tick) })
			if err != nil {
				return untagged, err
			} else if found && untagged.Tick < job.end.tick {
				return v.commitAt(ctx, untagged.Previous)
			}
		}
		after = int64(s.To)
	}
	job.reached = max(job.reached, after)
	return v.commitAt(ctx, after)
}

// thinEnd returns the last commit that a job may read, and whether that ends an interval. It returns start if
// the headers show that no interval ends, and notes a checkpoint that is in the way.
func (v *view) thinEnd(ctx context.Context, job *thinning, start layout.Header) (last layout.Header, closed bool, err error) {
	next, err := v.commitsAfter(ctx, start.Tick, 1)
	if err != nil || len(next) == 0 {
		return start, false, err
	}
	step := job.step
	within := func(end moment) (last layout.Header, closed bool, err error) {
		tick := min(end.tick, int64(v.world.Head))
		if step.Ticks > 0 {
			tick = min(tick, end.tick-end.tick%int64(step.Ticks)-1)
		}
		if tick < next[0].Tick {
			return start, false, nil
		}
		if last, err = v.commitAt(ctx, tick); err == nil {
			last, err = v.exactAtOrBefore(ctx, last)
		}
		// A writer may still compare the head with what it sent, or add to its interval.
		if closed = step == (Step{}) || step.interval(last.Tick, last.Time) < step.interval(end.tick, end.time); v.world.Live && last.Tick == int64(v.world.Head) {
			if closed = step == (Step{}); closed {
				last, err = v.commitAt(ctx, max(last.Previous, start.Tick))
			}
		}
		if !closed && step.interval(last.Tick, last.Time) == step.interval(next[0].Tick, next[0].Time) {
			return start, false, err
		}
		return last, closed, err
	}
	if last, closed, err = within(job.end); err != nil || last.Tick <= start.Tick {
		return start, false, err
	}
	held, name, err := v.oldestCheckpoint(ctx)
	if job.report.HeldBy = ""; err != nil || held > last.Tick {
		return last, closed, err
	}
	if held < int64(v.world.Head) { // one that has read everything is not behind
		job.report.HeldBy = name
	}
	if held <= next[0].Tick {
		return start, false, nil
	}
	at, err := v.commitAt(ctx, held)
	if err != nil {
		return start, false, err
	} else if step == (Step{}) {
		at.Tick--
	}
	return within(moment{at.Tick, at.Time})
}

// feed gives a thinner the commits up to a tick, or as many as make a step.
func (v *view) feed(ctx context.Context, t *thinner, to int64, closed bool) error {
	for from := t.start.Tick + 1; from <= to; {
		b, commits, err := v.readBatch(ctx, from, to)
		if err != nil {
			return err
		}
		for i := range commits {
			if t.add(b.Headers[i], commits[i].Events); t.whole.commits > 0 && (t.readSize >= thinInputSize || t.keptSize >= thinOutputSize) {
				return nil
			}
		}
		if b.To == to {
			break
		}
		from = b.To + 1
	}
	if closed {
		t.flush(true, true)
	}
	return nil
}

// thinner turns commits into those that thinning keeps. It holds the last event of each value, and no state.
type thinner struct {
	step   Step
	keep   []string
	tagged []int64
	start  layout.Header

	waiting []heldCommit // an exact commit and any inexact ones after it, until the next exact one decides its fate
	latest  map[delta.Key]ecs.Event
	lost    bool // something has gone since the last exact commit that was kept
	kept    []heldCommit

	read, whole        thinProgress // so far, and up to the end of the last interval
	readSize, keptSize int64
}

type thinProgress struct {
	commits, events int64
	kept            int
	last            layout.Header
}

type heldCommit struct {
	header  layout.Header
	events  []ecs.Event
	netFrom int // once it is kept, the events from here on are the last of their interval, and may change nothing
}

func newThinner(step Step, keep []string, tagged []int64, start layout.Header) *thinner {
	return &thinner{step: step, keep: keep, tagged: tagged, start: start, latest: map[delta.Key]ecs.Event{}}
}

func (t *thinner) add(h layout.Header, events []ecs.Event) {
	if n := len(t.waiting); n > 0 && isExact(h) {
		first := t.waiting[0].header
		ends := t.step.interval(first.Tick, first.Time) != t.step.interval(h.Tick, h.Time)
		t.flush(ends || t.isMark(h, t.waiting[n-1].header), ends)
	}
	t.waiting, t.readSize = append(t.waiting, heldCommit{header: h, events: events}), t.readSize+h.Size
}

// isMark reports whether a commit is more than a plain tick, in history that keeps those.
func (t *thinner) isMark(h, previous layout.Header) bool {
	return t.step != Step{} && (h.Kind != ecs.KindTick && !h.Kind.Thinned() || h.Version != previous.Version)
}

// flush passes on the waiting commits, of which the first may have to stay exact, and may end an interval.
func (t *thinner) flush(stays, ends bool) {
	for _, c := range t.waiting {
		previous := t.read.last
		if t.read.commits == 0 {
			previous = t.start
		}
		_, tagged := slices.BinarySearch(t.tagged, c.header.Tick)
		exact := isExact(c.header)
		t.pass(c, exact && (stays || tagged || t.isMark(c.header, previous)))
		t.read = thinProgress{t.read.commits + 1, t.read.events + int64(len(c.events)), len(t.kept), c.header}
		if exact && ends {
			t.whole = t.read
		}
	}
	clear(t.waiting)
	t.waiting = t.waiting[:0]
}

func (t *thinner) pass(c heldCommit, stays bool) {
	if stays && !t.lost {
		t.put(heldCommit{c.header, c.events, len(c.events)})
		return
	}
	var events []ecs.Event
	for _, e := range c.events {
		if slices.Contains(t.keep, e.Component) {
			events = append(events, ownEvent(e))
			continue
		}
		t.latest[delta.KeyOf(e)] = e
	}
	netFrom := len(events)
	if t.lost, c.header.Digest, c.header.Kind = !stays, 0, ecs.KindInexact; stays {
		c.header.Kind = ecs.KindThinned
		for _, e := range t.latest {
			events = append(events, ownEvent(e))
		}
		slices.SortFunc(events[netFrom:], func(a, b ecs.Event) int {
			if order := strings.Compare(a.Entity, b.Entity); order != 0 {
				return order
			}
			return strings.Compare(a.Component, b.Component)
		})
		clear(t.latest)
	}
	if stays || len(events) > 0 {
		t.put(heldCommit{c.header, events, netFrom})
	}
}

func (t *thinner) put(c heldCommit) {
	t.kept, t.keptSize = append(t.kept, c), t.keptSize+int64(256+len(c.header.Inputs)+len(c.header.Meta))
	for _, e := range c.events {
		t.keptSize += int64(32 + len(e.Entity) + len(e.Component) + len(e.Data))
	}
}

// ownEvent copies an event out of the buffer that it shares with its batch.
func ownEvent(e ecs.Event) ecs.Event {
	text := e.Entity + e.Component + e.Actor + string(e.Data)
	a, b, c := len(e.Entity), len(e.Entity)+len(e.Component), len(text)-len(e.Data)
	return ecs.Event{Entity: text[:a], Component: text[a:b], Actor: text[b:c], Data: ecs.Value(text[c:])}
}

// mostNamedEntities is how many entities are worth loading by name.
const mostNamedEntities = 10_000

// finishThin makes a copy of a thinner's whole intervals, less the values that end an interval as they began it.
func (v *view) finishThin(ctx context.Context, t *thinner) (*ownCopy, error) {
	kept, touched := t.kept[:t.whole.kept], map[string]bool{}
	for _, k := range kept {
		for _, e := range k.events[k.netFrom:] {
			touched[e.Entity] = true
		}
	}
	var filter layout.Filter
	if len(touched) <= mostNamedEntities {
		filter = layout.NewFilter(slices.AppendSeq([]string{}, maps.Keys(touched)), nil)
	}
	state, err := v.load(ctx, t.start, filter)
	if err != nil {
		return nil, err
	}
	last := t.whole.last
	made := &thinnedCopy{step: t.step, keep: t.keep, commits: t.whole.commits - int64(len(kept)), events: t.whole.events}
	made.tagged = slices.DeleteFunc(slices.Clone(t.tagged), func(tick int64) bool { return tick <= t.start.Tick || tick > last.Tick })
	c, previous := &ownCopy{from: t.start.Tick + 1, last: last, thinned: made}, t.start
	for _, k := range kept {
		h, commit := k.header, k.header.Commit()
		commit.Events = k.events[:0]
		for i, e := range k.events {
			if state.Set(e.Entity, e.Component, e.Data) != e.Data || i < k.netFrom {
				commit.Events = append(commit.Events, e)
			}
		}
		h.Checksum, h.Size = layout.Measure(&commit)
		h.Previous, h.Events = previous.Tick, int32(len(commit.Events))
		h.TotalEvents, h.TotalSize = previous.TotalEvents+int64(h.Events), previous.TotalSize+h.Size
		made.events -= int64(h.Events)
		made.loses = made.loses || made.commits > 0 || h.Checksum != k.header.Checksum
		c.headers, c.commits, previous = append(c.headers, h), append(c.commits, commit), h
	}
	return c, nil
}
