package ops

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

// Find returns the first commit at which a condition holds.
func (s *Session) Find(ctx context.Context, world string, options projection.FindOptions) (commit ecs.Commit, found bool, err error) {
	if commit, found, err = projection.Find(ctx, s.Store, world, options); err == nil {
		s.CheckSelection(ctx, options.Options, Range{world, options.From, options.To})
		if found {
			options.To = ecs.AtTick(commit.Tick)
		}
		s.NoteThinnedWithin(ctx, Range{world, options.From, options.To})
	}
	return commit, found, err
}
