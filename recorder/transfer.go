package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// ErrNotReady reports that [Recorder.Send] would have had to wait: a partial recorder
// is still reading an entity that was written to without being loaded. Try again next tick.
var ErrNotReady = errors.New("the recorder is waiting for the database")

// ErrNotLoaded reports that [Recorder.Send] might have left a descendant behind, which a partial
// recorder has not loaded. Load the entity with [ecs.Selection.Descendants] and no other option, and send it again.
var ErrNotLoaded = errors.New("some of its descendants may not be loaded")

// TransferActor is the actor of the events by which entities leave and arrive.
const TransferActor = edit.TransferActor

// SendOptions adjust [Recorder.Send] and [Recorder.Move].
type SendOptions struct {
	// NewIDs has the receiver give the entities ids of its own, as in [MergeOptions].
	NewIDs bool
}

// Departure says what a transfer takes out of the world.
type Departure struct {
	// Transfer is its id, for [eventstore.Store.ReturnTransfer]. It is "" in a replay.
	Transfer string
	// Entities are the ids of those that leave. The handles no longer hold them.
	Entities []string
	// Warnings, which only Move gives, list the references that the transfer breaks.
	Warnings []Warning
}

// crossings are the transfers that go with the next commit.
type crossings struct {
	sent    []eventstore.Transfer
	arrived []eventstore.Arrival
}

// Send takes the entities of a selection out of the world, whole, for the world named to.
// They leave with the next commit, and a rollback of that tick brings them back. The game
// removes them from its own world. They then wait in the database until the other world
// receives them, exactly once, or [eventstore.Store.ReturnTransfer] sends them back.
//
// Send never waits for the database, so a partial recorder chooses among what is loaded, and may
// fail with [ErrNotReady]. Descendants must all be loaded, or it fails with [ErrNotLoaded]; an entity
// that was spawned or has arrived is taken to have had none stored. Plain ids are cheapest: any
// other selection looks at every entity held. In a replay the entities leave, and nothing is sent.
func (r *Recorder) Send(to string, selection ecs.Selection, opts SendOptions) (d Departure, err error) {
	defer wrap(&err, "send from world %q to %q", r.name, to)
	defer r.stopOnPanic(&err)
	if err := checkTravellers(selection); err != nil {
		return d, err
	} else if !r.idle() {
		return d, ErrNotReady
	}
	leaving, err := r.choose(r.background, selection, r.timeline.loaded)
	if err = cmp.Or(err, r.checkDescendantsLoaded(selection)); err != nil {
		return d, err
	}
	return r.depart(r.background, to, leaving, opts)
}

// Move is [Recorder.Send] for an operator. It chooses among all entities, loaded or not,
// makes an audited commit of its own, of kind merge, and returns once that is durable.
// Earlier ticks must have been confirmed. If only the wait fails, the departure comes with the error.
func (r *Recorder) Move(ctx context.Context, to string, selection ecs.Selection, opts SendOptions) (d Departure, err error) {
	defer wrap(&err, "send from world %q to %q", r.name, to)
	defer r.stopOnPanic(&err)
	if err = checkTravellers(selection); err == nil {
		err = r.readyForOwnTick(ctx)
	}
	if err == nil && r.cfg.Partial {
		_, err = r.holdSelection(ctx, selection)
	}
	if err != nil {
		return d, err
	}
	leaving, err := r.choose(ctx, selection, func(string) bool { return true })
	if err != nil {
		return d, err
	}
	plan, err := r.plan(ctx, ecs.KindMerge, func(h edit.Head) (edit.Plan, error) { return h.Depart(ctx, leaving) })
	if err != nil {
		return d, err
	}
	if d, err = r.depart(ctx, to, leaving, opts); err != nil {
		return d, err
	}
	d.Warnings = warningsOf(plan)
	return d, r.commitCrossings(ctx, eventstore.NewAction(ctx, "move"), map[string]string{"transfer": d.Transfer})
}

func (r *Recorder) readyForOwnTick(ctx context.Context) error {
	if r.head.tick == math.MaxInt64 {
		return invalid("world %q has no tick left after %d", r.name, r.head.tick)
	}
	if err := r.flushAll(ctx); err != nil {
		return err
	}
	return r.upgradeGame(ctx)
}

// checkTravellers refuses a selection that is not of whole entities.
func checkTravellers(selection ecs.Selection) error {
	switch {
	case len(selection.Only)+len(selection.Without)+len(selection.Resources) > 0:
		return invalid("entities travel whole and resources stay, so --only, --without and --resource cannot be used")
	case selection.IsZero():
		return invalid("the selection names no entities; choose some, as with --entity")
	}
	return nil
}

// choose copies the eligible entities of a selection from a drained timeline.
func (r *Recorder) choose(ctx context.Context, selection ecs.Selection, eligible func(id string) bool) (*ecs.State, error) {
	chooser, err := selector.New(selection, r.schema)
	if err = cmp.Or(err, r.upgradeGame(ctx)); err != nil {
		return nil, err
	}
	state := r.timeline.state
	for _, id := range selection.Entities {
		if !eligible(id) {
			return nil, fmt.Errorf("entity %q: %w among those that are loaded", id, eventstore.ErrNotFound)
		} else if id == "" || state.Components(id) == nil {
			return nil, fmt.Errorf("entity %q: %w", id, eventstore.ErrNotFound)
		}
	}
	chosen, err := chooser.Select(ctx, state)
	if err != nil {
		return nil, err
	}
	leaving := &ecs.State{Version: state.Version}
	for id, components := range chosen.All() {
		if id != "" && eligible(id) {
			leaving.SetComponents(id, slices.Clone(components))
		}
	}
	if leaving.Len() == 0 {
		return nil, invalid("the selection matches no entity")
	}
	return leaving, nil
}

// checkDescendantsLoaded refuses a selection whose loaded entities may have a child that is not loaded.
func (r *Recorder) checkDescendantsLoaded(selection ecs.Selection) error {
	if !r.cfg.Partial || !selection.Descendants {
		return nil
	}
	chooser, err := selector.New(ecs.Selection{Entities: selection.Entities, Prefixes: selection.Prefixes, Descendants: true}, r.schema)
	if err != nil || !chooser.Widens() {
		return err
	}
	t := r.timeline
	tree := chooser.Reach(t.state)
	for id, e := range t.residents.entities {
		switch {
		case !tree.Has(id) || t.state.Components(id) == nil:
		case e.loaded && !e.allChildren:
			return fmt.Errorf("entity %q: %w; load it with its descendants first", id, ErrNotLoaded)
		case !e.loaded:
			if parent := t.parentOf(id); parent != "" && tree.Has(parent) && t.loaded(parent) {
				return fmt.Errorf("entity %q: %w, such as %q; load it with its descendants first", parent, ErrNotLoaded, id)
			}
		}
	}
	return nil
}

// depart removes entities from a drained timeline, and gives their transfer to the next commit.
func (r *Recorder) depart(ctx context.Context, to string, leaving *ecs.State, opts SendOptions) (Departure, error) {
	removals, transfer := ecs.Diff(leaving, &ecs.State{}), eventstore.Transfer{}
	if !r.replaying {
		// A step that does not exist yet may read any of the resources.
		leaving.SetComponents("", slices.Clone(r.timeline.state.Components("")))
		var err error
		if transfer, err = r.writer.NewTransfer(ctx, to, leaving); err != nil {
			return Departure{}, err
		}
		transfer.NewIDs = opts.NewIDs
		r.crossings.sent = append(r.crossings.sent, transfer)
	}
	return Departure{Transfer: transfer.ID, Entities: leaving.IDs()}, r.applyCrossing(removals)
}

// applyCrossing makes changes to a drained timeline, for the next commit. After an error it has made none.
func (r *Recorder) applyCrossing(changes []ecs.Change) error {
	t := r.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	applied, err := r.apply(ecs.KindMerge, delta.Of(changes, edit.TransferActor).Events)
	t.addUncommitted(applied)
	return err
}

// takeCrossings gives the pending transfers to a commit.
func (r *Recorder) takeCrossings(header *eventstore.Entry) {
	header.Sent, header.Arrived, r.crossings = r.crossings.sent, r.crossings.arrived, crossings{}
	if len(header.Arrived) > 0 {
		r.inbox.committed(header.Arrived, header.Tick)
	}
}

// uncommittedCrossing is what the log does not have yet, for a restore.
func (r *Recorder) uncommittedCrossing() private.Crossing {
	c := private.Crossing{Tick: r.NextTick(), Version: r.head.version}
	for _, t := range r.crossings.sent {
		c.Departed = append(c.Departed, t.State.IDs()...)
	}
	for _, a := range r.crossings.arrived {
		c.Arrived = append(c.Arrived, a.Entities...)
	}
	return c
}

// commitCrossings commits the pending transfers in a tick of their own, and waits until it is durable.
func (r *Recorder) commitCrossings(ctx context.Context, action eventstore.Action, request any) error {
	meta, _ := ecs.Encode(map[ecs.Kind]any{ecs.KindMerge: request}) // it holds only strings
	r.commitPending(eventstore.Entry{Commit: ecs.Commit{Kind: ecs.KindMerge, Meta: meta}, Action: action})
	return r.Wait(ctx, r.head.tick)
}
