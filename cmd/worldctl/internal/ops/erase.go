package ops

import (
	"context"
	"iter"

	"github.com/worldstore/worldstore/recorder"
)

// Erase erases from a world's family or, if world is "", from all that options match. The
// session's own writers give way meanwhile, so their heads may change. allow may refuse a family.
func (s *Session) Erase(ctx context.Context, world string, options recorder.EraseAllOptions, allow func(worlds []string) error) iter.Seq2[recorder.EraseResult, error] {
	if world != "" {
		if _, err := s.Store.Log(ctx, world); err != nil {
			return func(yield func(recorder.EraseResult, error) bool) { yield(recorder.EraseResult{}, err) }
		}
		options.Match = func(name string) bool { return name == world }
	}
	options.Around = func(worlds []string, work func() error) error {
		if err := allow(worlds); err != nil {
			return err
		} else if options.DryRun {
			return work()
		}
		return s.withoutWriters(ctx, worlds, work)
	}
	return recorder.EraseAll(ctx, s.Store, options)
}

// withoutWriters takes the worlds in the order given, which is the same for every caller.
func (s *Session) withoutWriters(ctx context.Context, worlds []string, work func() error) error {
	if len(worlds) == 0 {
		return work()
	}
	return s.Writers.Without(ctx, worlds[0], func() error { return s.withoutWriters(ctx, worlds[1:], work) })
}
