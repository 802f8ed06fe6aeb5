package ops

import (
	"context"
	"errors"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// Drop deletes a world.
func (s *Session) Drop(ctx context.Context, log *eventstore.Log, options eventstore.DropOptions) (report.Drop, error) {
	err := s.Writers.Without(ctx, log.Name(), func() error { return log.Drop(ctx, options) })
	return report.Drop{World: log.Name(), Dropped: err == nil}, err
}

// Verify checks a world's log and snapshots and, with refs, the references at its head.
func (s *Session) Verify(ctx context.Context, log *eventstore.Log, repair, refs bool) (report.Verify, error) {
	found, err := log.Verify(ctx, eventstore.VerifyOptions{Repair: repair})
	shape := report.NewVerify(log.Name(), found, nil)
	if err != nil || !refs || found.Commits == 0 {
		return shape, err
	}
	dangling, err := projection.CheckRefs(ctx, s.Store, log.Name(), ecs.Head(), projection.Options{})
	if err != nil && shape.OK { // otherwise the damage is the better answer
		return shape, err
	}
	return report.NewVerify(log.Name(), found, dangling), nil
}

// Compact packs a world's history before a position.
func (s *Session) Compact(ctx context.Context, log *eventstore.Log, before ecs.Position) (eventstore.CompactReport, error) {
	r, err := log.Compact(ctx, before)
	if errors.Is(err, eventstore.ErrPruned) { // nothing that old is left
		err = nil
	}
	return r, err
}

// Prune discards a world's history before a position, or only says what would go.
func (s *Session) Prune(ctx context.Context, log *eventstore.Log, before ecs.Position, options eventstore.PruneOptions) (eventstore.PruneReport, error) {
	r, err := log.Prune(ctx, before, options)
	if outside, ok := errors.AsType[*eventstore.RangeError](err); ok && outside.Pruned { // nothing that old is left
		return eventstore.PruneReport{First: outside.First}, nil
	}
	return r, err
}
