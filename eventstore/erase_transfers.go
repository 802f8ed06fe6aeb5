package eventstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
	"github.com/worldstore/worldstore/internal/erase"
)

// claimPatience is how long an erase waits for a game to take in, or give up, a transfer that it has read.
const claimPatience = 10 * time.Second

// eraseFromTransfers edits those under way from or to a family or, without write, only finds them. It returns those that held the data.
func (s *Store) eraseFromTransfers(ctx context.Context, family int32, names []string, plan erase.Plan, write bool) (held []dbsqlc.WorldstoreTransfer, err error) {
	touching, err := s.queries.TransfersTouching(ctx, family, names)
	for i := 0; i < len(touching) && err == nil; i++ {
		err = s.transact(ctx, beginChange, func(t transaction) error {
			rows, err := t.q.LockTransfer(ctx, touching[i].Family, touching[i].ID)
			if len(rows) == 0 {
				return err
			}
			row := rows[0]
			state, err := decodePayload(row.Payload)
			if err != nil {
				return err
			}
			// Entities that are to get new ids have the sender's until then.
			if changed, err := plan.EditLoose(state, row.Family == family || !row.NewIds); err != nil || !changed {
				return err
			}
			payload, err := encodePayload(state)
			if held = append(held, row); err != nil || !write {
				return err
			}
			return t.q.RewriteTransfer(ctx, payload, int32(state.Len()), row.Family, row.ID)
		})
	}
	if err != nil {
		return nil, fmt.Errorf("the transfers under way: %w", classify(ctx, err))
	}
	return held, nil
}

// transfers is [Store.eraseFromTransfers] for the erase's family.
func (e *erasure) transfers(ctx context.Context, write bool) ([]dbsqlc.WorldstoreTransfer, error) {
	held, err := e.log.store.eraseFromTransfers(ctx, e.log.id.family, slices.Collect(maps.Keys(e.found)), e.plan, write)
	if write || e.job.DryRun {
		for _, row := range held {
			cmp.Or(e.found[row.FromName], e.found[row.ToName], e.found[e.log.name]).Transfers++
		}
	}
	return held, err
}

// rewriteTransfers starts the erase over if a receiver had read one already, since that may have changed its head.
func (e *erasure) rewriteTransfers(ctx context.Context) error {
	held, err := e.transfers(ctx, true)
	again, deadline := false, time.Now().Add(claimPatience)
	for err == nil && len(held) > 0 {
		row, claimed := held[0], false
		err = e.log.store.transact(ctx, beginRead, func(t transaction) error {
			receipts, err := t.q.ReceiptOf(ctx, orZero(row.ToFamily), row.ID, row.Leg)
			if len(receipts) == 0 {
				return err
			}
			live, err := t.q.LiveEpochs(ctx, orZero(row.ToFamily))
			claimed = receipts[0].State == "claimed" && slices.Contains(live, receipts[0].Epoch)
			return err
		})
		switch again = again || orZero(row.ToFamily) == e.log.id.family; {
		case err != nil:
		case !claimed:
			held = held[1:]
		case time.Now().After(deadline):
			err = errorf(ErrBusy, "the writer of world %q has read the data in transfer %s, and has not stored it yet", row.BoundFor, row.ID)
		default:
			err = retry.Sleep(ctx, erasingPause)
		}
	}
	if err == nil && again {
		return errEraseAgain
	}
	return err
}

// rewriteCrossings edits the ids that are kept of the entities that have left or arrived.
func (e *erasure) rewriteCrossings(ctx context.Context) error {
	const most = 1000
	editor := e.plan.Editor(slices.Collect(maps.Keys(e.plan.Stretches))...)
	edit := func(text string, tick int64) (string, error) {
		var ids []string
		err := json.Unmarshal([]byte(text), &ids)
		// One that other ticks still have stays, or a restore to those would double it or lose it.
		ids = slices.DeleteFunc(ids, func(id string) bool { return editor.Removes(ecs.Tick(tick), id, "") && !editor.Survives(id) })
		for i, id := range ids {
			ids[i] = editor.Event(ecs.Event{Entity: id}).Entity
		}
		return encodeIDs(ids), err
	}
	var last dbsqlc.WorldstoreCrossing
	for more := true; more; {
		err := e.step(ctx, func(t transaction, _ dbsqlc.GetErasureRow) error {
			rows, err := t.q.FamilyCrossings(ctx, e.log.id.family, last.World, last.Tick, most)
			for i := 0; i < len(rows) && err == nil; i++ {
				last = rows[i]
				departed, failed := edit(last.Departed, last.Tick-1)
				arrived, failedToo := edit(last.Arrived, last.Tick)
				if err = cmp.Or(failed, failedToo); err == nil && departed+arrived != last.Departed+last.Arrived {
					err = t.q.RewriteCrossing(ctx, dbsqlc.RewriteCrossingParams{Family: last.Family, World: last.World, Tick: last.Tick, Departed: departed, Arrived: arrived})
				}
			}
			more = len(rows) == most
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
