package projection

import (
	"context"
	"fmt"
	"iter"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/read"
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
		c, err := read.Consistently(func() (*clip, error) { return newClip(ctx, store, world, options) })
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
	reader   *read.Reader
	from, to ecs.Commit
	step     ecs.Tick
}

func newClip(ctx context.Context, store *eventstore.Store, world string, options PlayOptions) (*clip, error) {
	if options.Step < 0 {
		return nil, fmt.Errorf("%w: the step is %d; to play backward, make To earlier than From", ecs.ErrInvalid, options.Step)
	}
	r, from, to, err := read.OpenRange(ctx, store, world, options.From, options.To, read.Options(options.Options))
	if err == nil {
		r, err = r.ForClip(ctx, from, to)
	}
	return &clip{r, from, to, options.Step}, err
}

func (c *clip) backward() bool { return c.to.Tick < c.from.Tick }

// frame is the line that gives the whole state at a commit.
func frame(at ecs.Commit, state *ecs.State) ecs.Line {
	at.Version = state.Version
	return ecs.Line{Commit: at, Frame: state}
}

// netLine is the line that arrives at a commit by its net changes, between two versions shown.
func netLine(at ecs.Commit, changes []ecs.Change, was, version int) ecs.Line {
	at.Version, at.Events = version, delta.Of(changes, "").Events
	return ecs.Line{Commit: at, Upgraded: version > was}
}

// play yields a line for every commit.
func (c *clip) play(ctx context.Context, yield func(ecs.Line) bool) error {
	p, err := c.reader.Pipeline(ctx, c.from.Tick)
	if err != nil {
		return err
	}
	if c.backward() {
		return c.playBackward(ctx, p, yield)
	}
	if !yield(frame(c.from, p.TakeState())) {
		return nil
	}
	for commit, err := range c.reader.Commits(ctx, c.from.Tick, c.to.Tick) {
		if err != nil {
			return err
		}
		if out, err := p.Apply(ctx, commit.Commit); err != nil || !yield(out.Line) {
			return err
		}
	}
	return nil
}

func (c *clip) playBackward(ctx context.Context, p *read.Pipeline, yield func(ecs.Line) bool) error {
	window, state := p.Window(c.from, c.to.Tick, c.from.Tick), p.State()
	if c.reader.NeedsState(c.to.Version) {
		state = state.Clone()
	} else {
		p.Release()
	}
	for line := frame(c.from, state); yield(line); {
		out, moved, err := window.Back(ctx, p)
		if !moved {
			return err
		}
		line = out.Line
	}
	return nil
}

// timelapse yields a line every step ticks.
func (c *clip) timelapse(ctx context.Context, yield func(ecs.Line) bool) error {
	cursor, err := newCursor(ctx, c.reader, c.from, min(c.from.Tick, c.to.Tick), max(c.from.Tick, c.to.Tick))
	if err != nil || !yield(frame(c.from, cursor.State().Clone())) {
		return err
	}
	for cursor.Commit().Tick != c.to.Tick {
		version := cursor.State().Version
		stop, err := c.nextStop(ctx, cursor)
		if err != nil {
			return err
		}
		changes, err := cursor.Seek(ctx, ecs.AtTick(stop))
		if err != nil || !yield(netLine(cursor.Commit(), changes, version, cursor.State().Version)) {
			return err
		}
	}
	return nil
}

// nextStop returns the nearest whole number of steps from From that shows
// another commit than the cursor's, or else To.
func (c *clip) nextStop(ctx context.Context, cursor *Cursor) (ecs.Tick, error) {
	toStep := func(distance ecs.Tick) ecs.Tick { return (c.step - distance%c.step) % c.step }
	if c.backward() {
		tick := cursor.Commit().Tick - 1
		return tick - min(toStep(c.from.Tick-tick), tick-c.to.Tick), nil
	}
	tick, err := cursor.window.NextTick(ctx)
	return tick + min(toStep(tick-c.from.Tick), c.to.Tick-tick), err
}
