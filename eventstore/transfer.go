package eventstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// Transfers
//
// No transaction spans two families, so a transfer takes several.
//
//	step    family      does
//	send    sender's    the tick that removes the entities adds the outbox row
//	claim   receiver's  a writer takes the receipt, and only then reads the row
//	arrive  receiver's  the tick that adds the entities signs the receipt
//	settle  each        the row is deleted, and after it the receipt
//
// A return makes the receipt void instead, and then addresses the row to the sender, as
// a new leg with a receipt of its own. The receipt alone decides between the two. A claim
// only makes a return wait for a live writer, so that its game need not wait to learn who won.

// maxTransferBytes bounds the ids, names and values of one transfer.
const maxTransferBytes = 128 << 20

// Transfer is some entities on their way from one world to another. Package recorder sends and receives them.
type Transfer struct {
	ID       string
	From, To string
	Entities int
	NewIDs   bool      // the receiver gives the entities ids of its own
	Sent     time.Time // by the database's clock
	Returned bool      // it is on its way back to From
	Problem  string    // why it was last refused, if it was
	// State has the entities with the sender's version and resources. It is nil in a listing.
	State *ecs.State

	family, leg int32 // of its outbox row
}

// Arrival is a transfer that a commit takes in, with the ids that its entities have there.
type Arrival struct {
	Transfer string
	Entities []string
}

// NewTransfer returns a transfer of the entities of a state, for [Entry.Sent]. It does not
// ask whether the world to exists. The writer goes on reading state; do not change it afterwards.
func (w *Writer) NewTransfer(ctx context.Context, to string, state *ecs.State) (Transfer, error) {
	size := 0
	for id, components := range state.All() {
		for _, c := range components {
			size += len(id) + len(c.Name) + len(c.Value)
		}
	}
	switch err := checkLabel("world", to); {
	case err != nil:
		return Transfer{}, err
	case to == w.log.name:
		return Transfer{}, errorf(ecs.ErrInvalid, "world %q cannot send to itself", to)
	case size > maxTransferBytes:
		return Transfer{}, errorf(ecs.ErrInvalid, "the entities and resources have %d bytes, and a transfer takes up to %d MiB", size, maxTransferBytes>>20)
	}
	t := Transfer{ID: strings.ToLower(rand.Text()[:16]), From: w.log.name, To: to, Entities: state.Len(), State: state}
	return t, w.log.store.needFormat2(ctx, w.log.store.queries, "a transfer")
}

// Transfers lists, oldest first, the transfers under way from or to a world of that name,
// which may have been dropped, or with "" all of them.
func (s *Store) Transfers(ctx context.Context, world string) ([]Transfer, error) {
	if world != "" && checkLabel("world", world) != nil {
		return nil, nil
	}
	rows, err := s.queries.ListTransfers(ctx, world, "")
	if err != nil {
		return nil, fmt.Errorf("list transfers: %w", classify(ctx, err))
	}
	transfers := make([]Transfer, len(rows))
	for i, row := range rows {
		transfers[i] = transferOf(row)
	}
	return transfers, nil
}

func transferOf(row dbsqlc.WorldstoreOpenTransfer) Transfer {
	return Transfer{
		ID: row.ID, From: row.FromName, To: row.ToName, Entities: int(row.Entities), NewIDs: row.NewIds,
		Sent: row.Sent, Returned: row.Leg > 0, Problem: row.Problem, family: row.Family, leg: row.Leg,
	}
}

// writeTransfers stores what a group of commits sends and takes in, in their transaction.
func (w *Writer) writeTransfers(ctx context.Context, t transaction, group []staged) error {
	id := w.log.id
	out := dbsqlc.AddTransfersParams{Family: id.family, World: id.world, FromName: w.log.name}
	crossings := dbsqlc.AddCrossingsParams{Family: id.family, World: id.world}
	families, signed := map[string]int32{}, []string(nil)
	for i := range group {
		c := &group[i]
		if len(c.Sent)+len(c.Arrived) == 0 {
			continue
		}
		var departed, arrived []string
		for seq, sent := range c.Sent {
			if _, known := families[sent.To]; !known {
				to, err := t.q.FindName(ctx, sent.To)
				if err != nil && !isNoRows(err) {
					return err
				}
				families[sent.To] = to.Family
			}
			payload, err := encodePayload(sent.State)
			if err != nil {
				return err
			}
			out.Ids, out.ToNames, out.ToFamilies = append(out.Ids, sent.ID), append(out.ToNames, sent.To), append(out.ToFamilies, families[sent.To])
			out.Ticks, out.Seqs, out.Versions = append(out.Ticks, c.row.Tick), append(out.Seqs, int32(seq)), append(out.Versions, int32(sent.State.Version))
			out.NewIds, out.Entities, out.Payloads = append(out.NewIds, sent.NewIDs), append(out.Entities, int32(sent.State.Len())), append(out.Payloads, payload)
			departed = append(departed, sent.State.IDs()...)
		}
		for _, a := range c.Arrived {
			signed, arrived = append(signed, a.Transfer), append(arrived, a.Entities...)
		}
		crossings.Ticks, crossings.Versions = append(crossings.Ticks, c.row.Tick), append(crossings.Versions, c.row.Version)
		crossings.Departed, crossings.Arrived = append(crossings.Departed, encodeIDs(departed)), append(crossings.Arrived, encodeIDs(arrived))
	}
	if len(signed) > 0 {
		if n, err := t.q.SignReceipts(ctx, id.family, signed, w.epoch); err != nil {
			return err
		} else if n != int64(len(signed)) {
			return errorf(ErrFenced, "%v: a transfer that it took in is not claimed by it, as when one is returned after its lease ran out", ErrFenced)
		}
	}
	if len(out.Ids) > 0 {
		if err := t.q.AddTransfers(ctx, out); err != nil {
			return err
		}
	}
	if len(crossings.Ticks) == 0 {
		return nil
	}
	return t.q.AddCrossings(ctx, crossings)
}

func encodeIDs(ids []string) string {
	text, _ := json.Marshal(ids) // strings always encode
	return string(text)
}

// encodePayload keeps every value byte for byte.
func encodePayload(state *ecs.State) (string, error) {
	entities := map[string]map[string]json.RawMessage{}
	for id, components := range state.All() {
		entities[id] = make(map[string]json.RawMessage, len(components))
		for _, c := range components {
			entities[id][c.Name] = json.RawMessage(c.Value)
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(entities)
	return text.String(), err
}

func decodePayload(payload string) (*ecs.State, error) {
	var entities map[string]map[string]json.RawMessage
	if err := json.Unmarshal([]byte(payload), &entities); err != nil {
		return nil, fmt.Errorf("%w: the entities of a transfer: %w", ErrCorrupt, err)
	}
	state := ecs.NewState(len(entities))
	for id, components := range entities {
		for name, value := range components {
			state.Set(id, name, ecs.Value(value))
		}
	}
	return state, nil
}
