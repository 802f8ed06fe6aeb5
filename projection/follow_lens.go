package projection

import (
	"context"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// lens turns a feed's as-written commits into one follower's lines. It keeps a state only if it
// must upcast, or if the state decides what is selected. Otherwise a follower costs next to nothing.
type lens struct {
	*reader
	// floating is set when the version and the schema are the world's, and so change with it.
	floating bool
	affects  func(entity, component string) bool
	view     *selector.View // nil when no state is kept
	shown    int            // the version of the last line
}

func newLens(r *reader, floating bool, start eventstore.Header) *lens {
	return &lens{reader: r, floating: floating, affects: r.affecting(), shown: max(r.version, start.Version)}
}

// needsState reports whether commits of a version can be shown only with the state before them.
func (l *lens) needsState(written int) bool {
	return l.sel.Dynamic() || l.version != 0 && l.version != written
}

// load puts the view at a commit, or with shared at that or any later one, and returns which.
func (l *lens) load(ctx context.Context, feed *feed, start eventstore.Header, shared bool) (at ecs.Commit, err error) {
	var written *ecs.State
	if shared && l.streamFilter().Entities == nil {
		written, at, err = feed.newest(ctx, start)
	} else {
		// A few named entities are cheaper to look up than the whole world is to keep.
		at = commitOf(start)
		written, err = l.written(ctx, start.Tick)
	}
	if err != nil {
		return at, err
	}
	if l.outdatedBy(at) {
		return at, errOutdated
	}
	if err := l.checkVersion(at.Tick, at.Version); err != nil {
		return at, err
	}
	written = l.narrow(written)
	if l.view, err = selector.NewView(ctx, written, l.sel, l.version); err != nil {
		return at, err
	}
	l.shown = l.view.State().Version
	return at, nil
}

// frame returns the view's state as the line of a commit. With last, the view is not asked for its
// state again, so unless it must be kept up the caller gets that state itself and not a copy.
func (l *lens) frame(at ecs.Commit, last bool) ecs.Line {
	state := l.view.State()
	if last {
		l.release()
	}
	if l.view != nil {
		state = state.Clone()
	}
	at.Version = state.Version
	return ecs.Line{Commit: at, Frame: state}
}

// jump moves the view to head or a later commit, and returns the net change as one line.
func (l *lens) jump(ctx context.Context, feed *feed, head eventstore.Header) (ecs.Line, error) {
	before := l.view.State()
	at, err := l.load(ctx, feed, head, true)
	if err != nil {
		return ecs.Line{}, err
	}
	at.Version = l.shown
	for _, c := range ecs.Diff(before, l.view.State()) {
		at.Events = append(at.Events, ecs.Event{Entity: c.Entity, Component: c.Component, Data: c.After})
	}
	return ecs.Line{Commit: at, Upgraded: l.shown > before.Version}, nil
}

// release lets go of the state if later commits do not need it.
func (l *lens) release() {
	if l.view != nil && !l.needsState(l.view.Written().Version) {
		l.view = nil
	}
}

// outdatedBy reports whether a commit brings a version that the lens, made from the world's schema
// as it was, cannot show.
func (l *lens) outdatedBy(c ecs.Commit) bool {
	return l.floating && c.Version > l.world.Version && (l.version != 0 || l.options.Selection.WithRefs)
}

func (l *lens) apply(ctx context.Context, c ecs.Commit) (ecs.Line, error) {
	if err := l.checkVersion(c.Tick, c.Version); err != nil {
		return ecs.Line{}, err
	}
	if l.view != nil {
		c.Events = keepEvents(c.Events, l.affects)
		delta, err := l.view.Apply(ctx, c)
		l.shown = delta.Version
		l.release()
		return delta.Line(), err
	}
	line := ecs.Line{Commit: c, Upgraded: c.Version > l.shown}
	l.shown = c.Version
	if !l.sel.Everything() {
		line.Events = keepEvents(c.Events, func(entity, component string) bool {
			return (entity == "" || l.sel.Named().Has(entity)) && l.sel.Keeps(entity, component)
		})
	}
	return line, nil
}

// narrow removes from an as-written state the components that cannot affect the selection.
func (l *lens) narrow(written *ecs.State) *ecs.State {
	if l.affects == nil {
		return written
	}
	kept := &ecs.State{Tick: written.Tick, Version: written.Version}
	for id, components := range written.All() {
		kept.SetComponents(id, slices.DeleteFunc(components, func(c ecs.Component) bool { return !l.affects(id, c.Name) }))
	}
	return kept
}

// affecting returns the test that [reader.commits] puts events to, or nil if all pass. A feed's
// commits are whole, and a view loaded with a part of the world must not be given the rest.
func (r *reader) affecting() func(entity, component string) bool {
	f := r.streamFilter()
	if f.Entities == nil && f.Components == nil {
		return nil
	}
	entities, components := selector.SetOf(f.Entities...), selector.SetOf(f.Components...)
	return func(entity, component string) bool {
		return (f.Entities == nil || entities.Has(entity)) && (f.Components == nil || components.Has(component))
	}
}

// keepEvents returns the events that pass a test, leaving the slice as it is. A nil test passes all.
func keepEvents(events []ecs.Event, pass func(entity, component string) bool) []ecs.Event {
	if pass == nil {
		return events
	}
	var kept []ecs.Event
	for _, e := range events {
		if pass(e.Entity, e.Component) {
			kept = append(kept, e)
		}
	}
	return kept
}
