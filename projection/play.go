package projection

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// PlayOptions are the range and pace of a [Play].
type PlayOptions struct {
	// From and To are both included, and default to the whole history. If To
	// is the earlier, the history plays backward.
	From, To ecs.Position

	// Step above 1 makes a timelapse: one line every Step ticks, counted from
	// From, and one for To. Each holds the net change since the last, without
	// actors. The default is a line for every commit.
	Step ecs.Tick

	Options
}

// Play yields a clip: a frame at From, then a delta for each commit up to To,
// even one that changes nothing selected. Every line has the time, kind, inputs
// and meta of the commit that it arrives at. Forward deltas keep their actors.
// A backward delta that arrives at a base commit has the kind tick, since it does
// not hold a whole state.
//
// An entity that matches the selection at any tick of the range is in the whole
// clip. With AsWritten, lines keep their own versions and the one that raises
// the version is marked Upgraded, so that the clip can be imported as it is.
// The selection is then still spelt in one version, the head's or the Schema's.
//
// The range is settled when the loop starts. Memory does not grow with it, and
// no connection is held while the loop body runs. The caller owns what is
// yielded. An error is yielded once and ends the sequence.
func Play(ctx context.Context, store *eventstore.Store, world string, options PlayOptions) iter.Seq2[ecs.Line, error] {
	return func(yield func(ecs.Line, error) bool) {
		c, err := consistently(func() (*clip, error) { return newClip(ctx, store, world, options) })
		if err == nil {
			play := c.play
			if options.Step > 1 {
				play = c.timelapse
			}
			err = play(ctx, func(line ecs.Line) bool {
				if line.Frame == nil && line.Kind == ecs.KindBase {
					line.Kind = ecs.KindTick
				}
				return yield(line, nil)
			})
		}
		if err != nil {
			yield(ecs.Line{}, err)
		}
	}
}

// clip is a range and a fixed set of entities.
type clip struct {
	*reader
	from, to eventstore.Header
	step     ecs.Tick
}

func newClip(ctx context.Context, store *eventstore.Store, world string, options PlayOptions) (*clip, error) {
	if options.Step < 0 {
		return nil, fmt.Errorf("%w: the step is %d; to play backward, make To earlier than From", ecs.ErrInvalid, options.Step)
	}
	r, err := newReader(ctx, store, world, options.Options)
	if err != nil {
		return nil, err
	}
	c := &clip{reader: r, step: options.Step}
	if c.from, err = r.resolve(ctx, cmp.Or(options.From, ecs.First())); err != nil {
		return nil, err
	}
	if c.to, err = r.resolve(ctx, options.To); err != nil {
		return nil, err
	}
	entities := r.sel.Named()
	if r.sel.Dynamic() {
		if entities, err = c.everMatching(ctx); err != nil {
			return nil, err
		}
	}
	if options.AsWritten {
		if err := c.addFormerNames(); err != nil {
			return nil, err
		}
	}
	c.sel = c.sel.Fixed(entities)
	return c, nil
}

// everMatching scans the range for the entities that match at any tick of it,
// reading only the components that decide that.
func (c *clip) everMatching(ctx context.Context) (selector.Set, error) {
	options := c.options
	options.AsWritten = false
	options.Selection.Only, options.Selection.Without, options.Selection.Resources = nil, nil, nil
	r, err := c.with(options)
	if err != nil {
		return selector.Set{}, err
	}
	r.options.Selection.Only, _ = r.sel.Deciding(r.version)
	if err := r.checkVersion(max(c.from.Tick, c.to.Tick), max(c.from.Version, c.to.Version)); err != nil {
		return selector.Set{}, err
	}
	start := min(c.from.Tick, c.to.Tick)
	written, err := r.written(ctx, start)
	if err != nil {
		return selector.Set{}, err
	}
	return r.sel.Ever(ctx, written, r.version, r.commitsAfter(ctx, start, max(c.from.Tick, c.to.Tick)))
}

// addFormerNames extends the chosen components with what the clip's older
// versions called them.
func (c *clip) addFormerNames() error {
	options, oldest := c.options, min(c.from.Version, c.to.Version)
	chosen := &options.Selection
	if oldest >= c.world.Version && options.Schema == nil || len(chosen.Only)+len(chosen.Without)+len(chosen.Resources) == 0 {
		return nil
	}
	latest, err := c.with(Options{Schema: options.Schema})
	if err != nil {
		return err
	}
	for _, names := range []*[]string{&chosen.Only, &chosen.Without, &chosen.Resources} {
		*names = slices.Concat(*names, latest.schema.FormerNames(*names, oldest, latest.version))
	}
	c.reader, err = c.with(options)
	return err
}

// commitsAfter is [reader.commits] without the first tick.
func (r *reader) commitsAfter(ctx context.Context, after, to ecs.Tick) iter.Seq2[ecs.Commit, error] {
	if after >= to {
		return func(func(ecs.Commit, error) bool) {}
	}
	return r.commits(ctx, after+1, to)
}

// commitsBack yields the commits before From, down to To, each with the events
// that lead back to it.
func (c *clip) commitsBack(ctx context.Context, entities int) iter.Seq2[ecs.Commit, error] {
	return func(yield func(ecs.Commit, error) bool) {
		t := tape{reader: c.reader, first: c.to.Tick, last: c.from.Tick, entities: entities}
		t.reset(commitOf(c.from))
		for {
			undo, moved, err := t.back(ctx)
			if err != nil {
				yield(undo, err)
			}
			if !moved || !yield(undo, nil) {
				return
			}
		}
	}
}

func (c *clip) frame(state *ecs.State) ecs.Line {
	line := ecs.Line{Commit: commitOf(c.from), Frame: state}
	line.Version = state.Version
	return line
}

// play yields a line for every commit.
func (c *clip) play(ctx context.Context, yield func(ecs.Line) bool) error {
	view, err := c.view(ctx, c.from.Tick)
	if err != nil {
		return err
	}
	commits := c.commitsAfter(ctx, c.from.Tick, c.to.Tick)
	if c.to.Tick < c.from.Tick {
		commits = c.commitsBack(ctx, view.Written().Len())
	}
	// With nothing to upcast, events pass straight through and no state is kept.
	state := view.State()
	if c.version != 0 && min(c.from.Version, c.to.Version) < c.version {
		state = state.Clone()
	} else {
		view = nil
	}
	version := state.Version
	if !yield(c.frame(state)) {
		return nil
	}
	for commit, err := range commits {
		if err != nil {
			return err
		}
		line := ecs.Line{Commit: commit, Upgraded: commit.Version > version}
		if view != nil {
			d, err := view.Apply(ctx, commit)
			if err != nil {
				return fmt.Errorf("upcast tick %d of world %q: %w", commit.Tick, c.world.Name, err)
			}
			line = d.Line()
		} else if !c.sel.Everything() {
			line.Events = slices.DeleteFunc(line.Events, func(e ecs.Event) bool {
				return e.Entity != "" && !c.sel.Named().Has(e.Entity) || !c.sel.Keeps(e.Entity, e.Component)
			})
		}
		if version = line.Version; !yield(line) {
			return nil
		}
	}
	return nil
}

// timelapse yields a line every step ticks.
func (c *clip) timelapse(ctx context.Context, yield func(ecs.Line) bool) error {
	cursor, err := c.cursor(ctx, c.from)
	if err != nil {
		return err
	}
	cursor.tape.first, cursor.tape.last = min(c.from.Tick, c.to.Tick), max(c.from.Tick, c.to.Tick)
	if !yield(c.frame(cursor.State().Clone())) {
		return nil
	}
	for cursor.Commit().Tick != c.to.Tick {
		version := cursor.State().Version
		stop, err := c.nextStop(ctx, cursor)
		if err != nil {
			return err
		}
		changes, err := cursor.Seek(ctx, ecs.AtTick(stop))
		if err != nil {
			return err
		}
		line := ecs.Line{Commit: cursor.Commit(), Upgraded: cursor.State().Version > version}
		line.Version, line.Events = cursor.State().Version, make([]ecs.Event, len(changes))
		for i, change := range changes {
			line.Events[i] = ecs.Event{Entity: change.Entity, Component: change.Component, Data: change.After}
		}
		if !yield(line) {
			return nil
		}
	}
	return nil
}

// nextStop returns the nearest whole number of steps from From that shows
// another commit than the cursor's, or else To.
func (c *clip) nextStop(ctx context.Context, cursor *Cursor) (ecs.Tick, error) {
	toStep := func(distance ecs.Tick) ecs.Tick { return (c.step - distance%c.step) % c.step }
	if c.to.Tick < c.from.Tick {
		tick := cursor.Commit().Tick - 1
		return tick - min(toStep(c.from.Tick-tick), tick-c.to.Tick), nil
	}
	next, err := cursor.tape.peek(ctx)
	if err != nil {
		return 0, err
	}
	tick := next.commit.Tick
	return tick + min(toStep(tick-c.from.Tick), c.to.Tick-tick), nil
}
