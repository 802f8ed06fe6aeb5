package ops

import (
	"context"
	"iter"

	"github.com/worldstore/worldstore/eventstore"
)

// Audit yields the actions on a world, or on all if world is "". A name with no
// actions and no world is an error, since an empty list would hide a slip.
func (s *Session) Audit(ctx context.Context, world string) iter.Seq2[eventstore.AuditEntry, error] {
	return func(yield func(eventstore.AuditEntry, error) bool) {
		known := world == ""
		for entry, err := range s.Store.Audit(ctx, world) {
			if known = true; !yield(entry, err) {
				return
			}
		}
		if !known {
			if _, err := s.Store.Log(ctx, world); err != nil {
				yield(eventstore.AuditEntry{}, err)
			}
		}
	}
}
