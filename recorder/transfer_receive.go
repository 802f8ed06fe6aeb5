package recorder

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// maxRounds keeps a sender that never pauses from holding ReceiveNow up for ever.
const maxRounds = 64

// Arrival says what a transfer has brought into the world.
type Arrival struct {
	// Transfer is its id, and From the world that sent it: this one, if it has been returned.
	Transfer, From string
	// Entities are the ids that they have here, and Changes their values, by entity and
	// component. The handles hold them too, and in a partial recorder they count as loaded.
	Entities []string
	Changes  []ecs.Change
	// IDs maps the ids, as upcast, to the new ones. It is empty without [SendOptions.NewIDs].
	IDs map[string]string
	// Warnings lists the references to entities that did not come along.
	Warnings []Warning
}

// Receive takes in the transfers that are ready, upcast to this build's version. It never
// waits for the database: its first call starts looking for them in the background. Call it at the
// start of every tick, and add the entities to the game. They are stored with the next commit,
// and after a rollback of that tick they arrive again.
//
// A transfer goes on waiting if one of its ids is taken, if it is of a newer version, or if a
// value fails a step or the checks of [Track]; [eventstore.Store.Transfers] says which.
// In a [Replay], Receive returns nothing, and a tick with arrivals is applied as a merge is.
func (r *Recorder) Receive() []Arrival {
	if r.replaying || r.upgradeGame(r.background) != nil {
		return nil
	}
	if r.inbox.target.Swap(&target{r.schema, r.head.version}) == nil {
		r.running.Go(r.watchTransfers)
	}
	defer r.stopOnPanic(new(error)) // it is the next commit's error
	select {
	case b := <-r.inbox.offers:
		if r.idle() {
			return r.takeIn(b)
		}
		r.inbox.retry(b.transfers)
	default:
	}
	return nil
}

// ReceiveNow is [Recorder.Receive] for a tool. It waits for the database, takes in all that
// it can in a commit of its own, of kind merge, and returns once that is durable. With nothing to
// take it writes nothing. Earlier ticks must have been confirmed. Any arrivals beside an error have been made.
func (r *Recorder) ReceiveNow(ctx context.Context) (arrivals []Arrival, err error) {
	defer wrap(&err, "receive in world %q", r.name)
	defer r.stopOnPanic(&err)
	if r.replaying {
		return nil, invalid("a replay receives nothing")
	}
	if err := r.readyForOwnTick(ctx); err != nil {
		return nil, err
	}
	r.inbox.forgetRefusals()
	var ids []string
	for range maxRounds {
		var b *batch
		if b, err = r.fetchTransfers(ctx, target{r.schema, r.head.version}, true); b == nil {
			break
		}
		for _, a := range r.takeIn(b) {
			arrivals, ids = append(arrivals, a), append(ids, a.Transfer)
		}
	}
	if len(ids) == 0 {
		return nil, err
	}
	return arrivals, cmp.Or(r.commitCrossings(ctx, eventstore.Action{}, map[string][]string{"arrivals": ids}), err)
}

// takeIn adds the entities of a batch to a drained timeline.
func (r *Recorder) takeIn(b *batch) (arrivals []Arrival) {
	t := r.timeline
	if b.version != r.head.version || t.residents != nil && t.residents.forgotten > b.durable {
		r.inbox.retry(b.transfers) // what was read about them may be out of date
		return nil
	}
	for _, transfer := range b.transfers {
		arrival, err := r.arrive(transfer, b.stored)
		if err != nil {
			r.inbox.refuse(transfer, err.Error())
			continue
		}
		arrivals = append(arrivals, arrival)
		r.crossings.arrived = append(r.crossings.arrived, eventstore.Arrival{Transfer: transfer.ID, Entities: slices.Clone(arrival.Entities)})
	}
	return arrivals
}

// arrive adds the entities of one transfer, or none. stored has those of its ids that a partial recorder's log has.
func (r *Recorder) arrive(transfer eventstore.Transfer, stored *ecs.State) (Arrival, error) {
	t := r.timeline
	head := edit.Head{Schema: r.schema, State: &ecs.State{Version: r.head.version}, LastID: r.head.lastID, IDPrefix: r.cfg.IDPrefix}
	plan, err := head.Merge(r.background, transfer.State, edit.MergeOptions{NewIDs: transfer.NewIDs})
	if err != nil {
		return Arrival{}, err
	}
	a := Arrival{Transfer: transfer.ID, From: transfer.From, Changes: plan.Changes, IDs: plan.IDs, Warnings: warningsOf(plan)}
	for i, w := range a.Warnings {
		a.Warnings[i].Message = fmt.Sprintf("%s refers to %q, which did not come along", edit.Describe(w.Entity, w.Component), w.Target)
	}
	for _, c := range plan.Changes {
		a.Entities = append(a.Entities, c.Entity)
	}
	a.Entities = slices.Compact(a.Entities)
	for _, id := range a.Entities {
		if t.residents != nil {
			t.mu.Lock()
			t.makeResident(id, stored.Components(id))
			t.mu.Unlock()
		}
		if t.state.Components(id) != nil {
			return Arrival{}, fmt.Errorf("the id %q is taken in world %q", id, r.name)
		}
	}
	return a, r.applyCrossing(plan.Changes)
}
