package recorder

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/upcast"
)

const (
	// pollInterval is how often a game that receives looks for transfers, while there are none.
	pollInterval = 50 * time.Millisecond
	// refusalPause is how long a transfer that was refused is left alone.
	refusalPause = time.Second
	// offerPatience is how long a game that has stopped calling Receive can keep transfers from being returned.
	offerPatience = 2 * time.Second

	uncommitted ecs.Tick = math.MaxInt64
)

// target is the version that transfers are upcast to, and how.
type target struct {
	schema  *upcast.Schema
	version int
}

// batch is some transfers that have been claimed and upcast.
type batch struct {
	target
	transfers []eventstore.Transfer
	stored    *ecs.State // those of their ids that a partial recorder's log has
	durable   ecs.Tick   // before that was read
}

type refusal struct {
	transfer eventstore.Transfer
	problem  string
}

// inbox lies between the goroutine that claims transfers and the game's, which takes them in.
type inbox struct {
	target   atomic.Pointer[target] // nil until the first call of Receive
	offers   chan *batch            // unbuffered, so that one which is not taken can be given up
	fetching sync.Mutex             // held from choosing what to skip until the new claims are in held

	mu      sync.Mutex
	held    map[string]ecs.Tick  // claimed and not yet durable, with the tick of the arrival
	paused  map[string]time.Time // refused, and when
	refused []refusal            // whose claims have yet to be given up
}

func newInbox() *inbox {
	return &inbox{offers: make(chan *batch), held: map[string]ecs.Tick{}, paused: map[string]time.Time{}}
}

func (in *inbox) update(change func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change()
}

func (in *inbox) committed(arrivals []eventstore.Arrival, tick ecs.Tick) {
	in.update(func() {
		for _, a := range arrivals {
			in.held[a.Transfer] = tick
		}
	})
}

// rolledBack lets the transfers that arrived after a tick, or are pending, be fetched again.
func (in *inbox) rolledBack(tick ecs.Tick, pending []eventstore.Arrival) {
	in.update(func() {
		maps.DeleteFunc(in.held, func(_ string, at ecs.Tick) bool { return at > tick && at != uncommitted })
		for _, a := range pending {
			delete(in.held, a.Transfer)
		}
	})
}

func (in *inbox) retry(transfers []eventstore.Transfer) {
	in.update(func() {
		for _, t := range transfers {
			delete(in.held, t.ID)
		}
	})
}

func (in *inbox) refuse(t eventstore.Transfer, problem string) {
	in.update(func() { in.refused = append(in.refused, refusal{t, problem}) })
}

func (in *inbox) forgetRefusals() { in.update(func() { clear(in.paused) }) }

// skipped returns the transfers that are not to be claimed. With once, a refusal does not expire.
func (in *inbox) skipped(durable ecs.Tick, once bool) (ids []string) {
	in.update(func() {
		maps.DeleteFunc(in.held, func(_ string, at ecs.Tick) bool { return at <= durable })
		maps.DeleteFunc(in.paused, func(_ string, at time.Time) bool { return !once && time.Since(at) > refusalPause })
		ids = slices.AppendSeq(slices.Collect(maps.Keys(in.held)), maps.Keys(in.paused))
	})
	return ids
}

// watchTransfers offers the game one batch after another, until the recorder stops.
func (r *Recorder) watchTransfers() {
	in, failing := r.inbox, false
	for r.Err() == nil {
		var b *batch
		ctx, cancel := context.WithTimeout(r.background, fetchTimeout)
		err := panics.Catch(func() (err error) {
			b, err = r.fetchTransfers(ctx, *in.target.Load(), false)
			return err
		})
		cancel()
		if err != nil && !failing && r.Err() == nil && !errors.Is(err, eventstore.ErrUnavailable) {
			r.cfg.Logger.Warn("cannot look for transfers; retrying", "error", panics.Log(r.cfg.Logger, err))
		}
		if failing = err != nil; b == nil {
			_ = retry.Sleep(r.background, pollInterval) // only Close ends it
			continue
		}
		select {
		case in.offers <- b:
		case <-r.background.Done():
		case <-time.After(offerPatience):
			for _, t := range b.transfers {
				in.refuse(t, "the receiving game has stopped calling Receive")
			}
		}
	}
}

// fetchTransfers gives up the claims on what was refused, and claims more. It returns nil if there are none.
func (r *Recorder) fetchTransfers(ctx context.Context, to target, once bool) (*batch, error) {
	in := r.inbox
	in.fetching.Lock()
	defer in.fetching.Unlock()
	if err := r.releaseRefused(ctx); err != nil {
		return nil, err
	}
	b := &batch{target: to, durable: r.Stats().Durable, stored: &ecs.State{}}
	claimed, err := r.writer.ClaimTransfers(ctx, in.skipped(b.durable, once))
	if len(claimed) == 0 {
		return nil, err
	}
	var ids []string
	for _, t := range claimed {
		in.update(func() { in.held[t.ID] = uncommitted })
		if t.State, err = r.upcastTransfer(ctx, t.State, to); err != nil {
			in.refuse(t, err.Error())
			continue
		}
		if b.transfers = append(b.transfers, t); r.cfg.Partial && !t.NewIDs {
			ids = append(ids, t.State.IDs()...)
		}
	}
	if len(ids) > 0 {
		if b.stored, err = r.fetch(ctx, ecs.Selection{Entities: ids}); err != nil {
			in.retry(b.transfers)
			return nil, err
		}
	}
	return b, nil
}

func (r *Recorder) releaseRefused(ctx context.Context) error {
	in := r.inbox
	var refused []refusal
	in.update(func() { refused = slices.Clone(in.refused) })
	for _, f := range refused {
		if err := r.writer.RefuseTransfer(ctx, f.transfer, f.problem); err != nil {
			return err
		}
		in.update(func() {
			delete(in.held, f.transfer.ID)
			in.paused[f.transfer.ID], in.refused = time.Now(), slices.Delete(in.refused, 0, 1)
		})
	}
	return nil
}

func (r *Recorder) upcastTransfer(ctx context.Context, state *ecs.State, to target) (*ecs.State, error) {
	if state.Version > to.version {
		return nil, fmt.Errorf("it is in version %d, and world %q is in version %d; upgrade that world", state.Version, r.name, to.version)
	}
	return to.schema.Part(ctx, state, to.version, true)
}
