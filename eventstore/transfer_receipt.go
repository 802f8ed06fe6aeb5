package eventstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

const (
	// One call claims this many transfers, or fewer once they have this many bytes.
	claimCount = 512
	claimBytes = 16 << 20

	// returnPatience outlasts the lease of a receiver that has crashed.
	returnPatience = 2 * defaultLease
)

// ClaimTransfers returns some of the transfers that wait for this world, oldest first, leaving out
// those whose ids are in skip. None can be returned while this writer lives, so put each in an
// [Entry.Arrived] or give it to [Writer.RefuseTransfer]. Until that is durable, it is claimed again unless skipped.
func (w *Writer) ClaimTransfers(ctx context.Context, skip []string) ([]Transfer, error) {
	w.receives.Store(true)
	claimed, err := w.claimTransfers(ctx, skip)
	if err != nil {
		return nil, fmt.Errorf("claim the transfers to world %q: %w", w.log.name, classify(ctx, err))
	}
	return claimed, nil
}

func (w *Writer) claimTransfers(ctx context.Context, skip []string) (claimed []Transfer, err error) {
	family, store := w.log.id.family, w.log.store
	if err := w.settleTransfers(ctx); err != nil {
		return nil, err
	}
	rows, err := store.queries.Inbound(ctx, w.log.name, family, append([]string{}, skip...), claimCount) // nil would be NULL
	if err != nil {
		return nil, err
	}
	bySender, size := map[int32]dbsqlc.ClaimReceiptsParams{}, 0
	for _, row := range rows {
		if row.ToFamily == nil {
			if row.ToFamily, err = store.queries.BindTransfer(ctx, family, row.Family, row.ID, row.Leg); err != nil && !isNoRows(err) {
				return nil, err
			}
		}
		if orZero(row.ToFamily) == family && size < claimBytes {
			p := bySender[row.Family]
			p.Ids, p.Legs = append(p.Ids, row.ID), append(p.Legs, row.Leg)
			bySender[row.Family], size = p, size+int(row.Size)
		}
	}
	for sender, p := range bySender {
		p.Family, p.FromFamily, p.Epoch = family, sender, w.epoch
		some, err := w.claimFrom(ctx, p)
		if err != nil {
			return nil, err
		}
		claimed = append(claimed, some...)
	}
	slices.SortStableFunc(claimed, func(a, b Transfer) int { return a.Sent.Compare(b.Sent) })
	return claimed, nil
}

// claimFrom claims transfers of one family. It reads them afterwards, since one that
// has been settled or returned in the meantime has no receipt to stop the claim.
func (w *Writer) claimFrom(ctx context.Context, p dbsqlc.ClaimReceiptsParams) (claimed []Transfer, err error) {
	var won []dbsqlc.ClaimReceiptsRow
	var rows []dbsqlc.WorldstoreTransfer
	store := w.log.store
	err = store.transactReplicated(ctx, beginWrite(idleLimit(w.config.Lease)), func(t transaction) (err error) {
		won, err = t.q.ClaimReceipts(ctx, p)
		return err
	})
	if err == nil {
		err = store.transact(ctx, beginRead, func(t transaction) (err error) {
			rows, err = t.q.GetTransfers(ctx, p.FromFamily, p.Ids)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		i := slices.Index(won, dbsqlc.ClaimReceiptsRow{ID: row.ID, Leg: row.Leg})
		if i < 0 {
			continue
		}
		won = slices.Delete(won, i, i+1)
		t := Transfer{
			ID: row.ID, From: row.FromName, To: row.ToName, Entities: int(row.Entities), NewIDs: row.NewIds,
			Sent: row.Sent, Returned: row.Leg > 0, family: row.Family, leg: row.Leg,
		}
		if t.State, err = decodePayload(row.Payload); err != nil {
			if err := w.RefuseTransfer(ctx, t, err.Error()); err != nil {
				return nil, err
			}
			continue
		}
		t.State.Version = int(row.Version)
		claimed = append(claimed, t)
	}
	for _, gone := range won {
		err = cmp.Or(err, store.queries.DropClaim(ctx, p.Family, gone.ID, gone.Leg, w.epoch))
	}
	return claimed, err
}

// RefuseTransfer gives up the claim on a transfer, which goes on waiting. The problem is kept for [Store.Transfers].
func (w *Writer) RefuseTransfer(ctx context.Context, t Transfer, problem string) error {
	q := w.log.store.queries
	problem = strings.ReplaceAll(fmt.Sprintf("%.500s", strings.ToValidUTF8(problem, "?")), "\x00", "?")
	err := q.DropClaim(ctx, w.log.id.family, t.ID, t.leg, w.epoch)
	if err == nil {
		err = q.SetTransferProblem(ctx, problem, t.family, t.ID, t.leg)
	}
	return classify(ctx, err)
}

// settleTransfers deletes what is left of the transfers that have arrived in this family.
func (w *Writer) settleTransfers(ctx context.Context) error {
	q, family := w.log.store.queries, w.log.id.family
	receipts, err := q.ArrivedReceipts(ctx, family)
	bySender := map[int32][]string{}
	for _, r := range receipts {
		bySender[r.FromFamily] = append(bySender[r.FromFamily], r.ID)
	}
	for sender, ids := range bySender {
		// The row must be gone for good before its receipt goes.
		err := w.log.store.transactReplicated(ctx, beginChange, func(t transaction) error { return t.q.DeleteTransfers(ctx, sender, ids) })
		if err == nil {
			err = q.DeleteArrivedReceipts(ctx, family, ids)
		}
		if err != nil {
			return err
		}
	}
	return err
}

var errClaimed = errors.New("a live writer has claimed the transfer")

// ReturnTransfer sends a transfer back to the world that has its sender's name, which then
// receives it like any other, under the same ids. It fails with [ErrNotFound] if the transfer
// has arrived, and with [ErrBusy] if the receiver takes seconds to decide. It can be repeated.
func (s *Store) ReturnTransfer(ctx context.Context, id string) (Transfer, error) {
	for deadline := time.Now().Add(returnPatience); ; {
		t, err := s.tryReturn(ctx, id)
		switch {
		case errors.Is(err, errClaimed) && time.Now().After(deadline):
			return t, errorf(ErrBusy, "transfer %s is being taken in by a live writer", id)
		case errors.Is(err, errClaimed) || isNoRows(err): // the row has changed since it was read
			if err := retry.Sleep(ctx, 50*time.Millisecond); err != nil {
				return t, err
			}
		default:
			return t, classify(ctx, err)
		}
	}
}

func (s *Store) tryReturn(ctx context.Context, id string) (Transfer, error) {
	missing := errorf(ErrNotFound, "no transfer %q is under way; it may have arrived", id)
	if checkLabel("transfer", id) != nil {
		return Transfer{}, missing
	}
	rows, err := s.queries.ListTransfers(ctx, "", id)
	if err != nil || len(rows) == 0 {
		return Transfer{}, cmp.Or(err, missing)
	}
	row := rows[0]
	t := transferOf(row)
	home, err := s.Log(ctx, row.FromName)
	if err != nil {
		return t, fmt.Errorf("transfer %s has nowhere to return to: %w", id, err)
	}
	if t.Returned && orZero(row.ToFamily) == home.id.family {
		return t, nil
	}
	// With no receiver yet, the receipt is placed where no later one will look.
	holder, err := s.queries.BindTransfer(ctx, row.Family, row.Family, id, row.Leg)
	if err != nil {
		return t, err
	}
	err = s.transactReplicated(ctx, beginChange, func(tx transaction) error {
		live, err := tx.q.LiveEpochs(ctx, *holder)
		if err != nil {
			return err
		}
		state, err := tx.q.VoidReceipt(ctx, dbsqlc.VoidReceiptParams{Family: *holder, ID: id, Leg: row.Leg, FromFamily: row.Family, Live: append(live, 0)})
		return cmp.Or(err, map[string]error{"arrived": missing, "claimed": errClaimed}[state])
	})
	if err != nil {
		return t, err
	}
	err = s.transactReplicated(ctx, beginChange, func(tx transaction) error {
		world, err := tx.q.TurnTransferBack(ctx, home.id.family, row.Family, id, row.Leg)
		if err != nil {
			return err
		}
		sender := Log{store: s, id: WorldID{row.Family, world}, name: row.FromName}
		return sender.addAudit(ctx, tx, NewAction(ctx, "return"), nil)
	})
	if err == nil || isNoRows(err) {
		_ = s.queries.DeleteVoidReceipt(ctx, *holder, id, row.Leg) // one that stays is for a leg that is over
	}
	t.Returned, t.NewIDs, t.Problem = true, false, ""
	return t, err
}
