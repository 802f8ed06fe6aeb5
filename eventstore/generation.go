package eventstore

import (
	"context"
	"errors"
	"time"

	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// Root returns the id of the world at the root of a family, which a world shares with its forks and its ancestors.
func (id WorldID) Root() WorldID { return WorldID{id.family, id.family} }

func (l *Log) checkGeneration(now int64) error {
	if l.generation != nil && *l.generation != now {
		return errorf(ErrRewound, "data was erased from world %q while it was being read; read it again", l.name)
	}
	return nil
}

// holdGeneration checks each [Entry.Generation] of a group, and keeps an erase from beginning until the transaction ends.
func (w *Writer) holdGeneration(ctx context.Context, t transaction, group []staged) error {
	for i := range group {
		planned := group[i].Generation
		if planned == nil {
			continue
		}
		if err := t.q.ShareFamily(ctx, w.log.id.family); err != nil {
			return err
		}
		if now, err := t.q.GetErasure(ctx, w.log.id.family); err != nil {
			return err
		} else if now.Generation != *planned {
			return errorf(ErrConflict, "an erase began after tick %d was worked out, so it is not stored", group[i].Tick)
		}
	}
	return nil
}

// errErasing has [Log.within] try again after erasingPause.
var errErasing = errors.New("an erase is at work")

const erasingPause = 100 * time.Millisecond

// checkNotErasing is for work that copies history, and so might copy what an erase has yet to reach to where it has been.
func (v *view) checkNotErasing() error {
	if v.eraseAtWork {
		return errErasing
	}
	return nil
}

// checkEraseFinished is for work that changes which worlds and ticks there are, or stores a state. An erase's
// plan names the first two, and what was made from a history that is half erased would stay wrong.
func (v *view) checkEraseFinished(verb string) error {
	if v.world.Erasing && !v.eraseAtWork {
		return errorf(ErrConflict, "world %q cannot be %s while an erase is unfinished; wait for it, or run it again", v.log.name, verb)
	}
	return v.checkNotErasing()
}

// erased reports whether a tick is in the range that erases have changed.
func (v *view) erased(tick int64) bool {
	return v.erasedFrom != nil && *v.erasedFrom <= tick && tick <= *v.erasedTo
}

// sumEvents counts the events of a range commit by commit, since the running totals still count what was erased.
func (v *view) sumEvents(ctx context.Context, from, to int64) (events int64, err error) {
	for _, s := range v.spansOf(from, to) {
		for more := true; more; {
			headers, err := v.tables.Headers(ctx, s, layout.BatchCommits)
			if err != nil {
				return 0, err
			}
			for _, h := range headers {
				more, s.From, events = h.Tick < s.To, h.Tick+1, events+int64(h.Events)
			}
			more = more && len(headers) == layout.BatchCommits
		}
	}
	return events, nil
}
