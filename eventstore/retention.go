package eventstore

import (
	"context"
	"errors"
	"iter"

	"github.com/worldstore/worldstore/ecs"
)

// Outcome is what became of one world in a pass over all of them.
type Outcome[Report any] struct {
	World  World // as it was when the pass began
	Report Report
	Err    error // this world's failure, which does not keep the others from their turn
}

// CompactAll is [Log.Compact] for every world, in order of name. It works as the
// loop goes. A world with nothing that old has an empty report. The iterator's own
// error means that the worlds could not be listed, or that ctx has ended.
func (s *Store) CompactAll(ctx context.Context, before ecs.Position) iter.Seq2[Outcome[CompactReport], error] {
	return eachWorld(ctx, s, func(l *Log, _ World) (CompactReport, error) { return l.Compact(ctx, before) })
}

// PruneAll is [Log.Prune] for every world, in the manner of [Store.CompactAll].
// It refuses the zero Position, which would discard all but every head.
func (s *Store) PruneAll(ctx context.Context, before ecs.Position, options PruneOptions) iter.Seq2[Outcome[PruneReport], error] {
	if before == (ecs.Position{}) {
		return func(yield func(Outcome[PruneReport], error) bool) {
			yield(Outcome[PruneReport]{}, errorf(ecs.ErrInvalid, "PruneAll needs a position; to keep only each head, give ecs.Head()"))
		}
	}
	return eachWorld(ctx, s, func(l *Log, w World) (PruneReport, error) {
		report, err := l.Prune(ctx, before, options)
		if startsLater(err) {
			report.First = w.First
		}
		return report, err
	})
}

func eachWorld[R any](ctx context.Context, s *Store, run func(*Log, World) (R, error)) iter.Seq2[Outcome[R], error] {
	return func(yield func(Outcome[R], error) bool) {
		worlds, err := s.Worlds(ctx)
		for i := 0; i < len(worlds) && err == nil; i++ {
			o := Outcome[R]{World: worlds[i]}
			if o.Report, o.Err = run(&Log{store: s, id: o.World.ID, name: o.World.Name}, o.World); startsLater(o.Err) {
				o.Err = nil
			}
			if err = ctx.Err(); (err == nil || o.Err == nil) && !yield(o, nil) {
				return
			}
		}
		if err != nil {
			yield(Outcome[R]{}, err)
		}
	}
}

// startsLater reports whether err only says that a world has nothing as old as the position.
func startsLater(err error) bool {
	outside, ok := errors.AsType[*RangeError](err)
	if !ok {
		return false
	}
	tick, isTick := outside.Position.Tick()
	return outside.Empty || !isTick || tick < outside.First
}
