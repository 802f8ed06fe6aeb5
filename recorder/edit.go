package recorder

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// Outcome is what a restore, a merge or an upgrade did, or in a dry run would do.
type Outcome struct {
	// Head is the world's head afterwards. A dry run leaves it where it was.
	Head ecs.Tick
	// Version is the version that the world is, or would be, left in.
	Version int
	// Written reports whether a commit was made. Beside an error, it means that the
	// commit is not known to be durable yet; see [Recorder.Wait].
	Written bool
	// Events is the number of events that the commit has, or would have.
	Events int
	// Changes is what a running game has to change, by entity and component. The
	// handles already hold these values; see [Component.Changed]. A partial recorder
	// lists only loaded entities: those that a merge adds count as loaded, and those
	// that a restore or an upgrade adds have to be loaded.
	Changes []ecs.Change
}

// DryRun works out restores, merges and upgrades and writes nothing. It needs no
// lease, so it works beside a live writer. Each call reads the head afresh. It is
// safe for concurrent use and has nothing to close.
type DryRun struct {
	log *eventstore.Log
	cfg Config
}

// OpenDryRun returns a dry run of a world that exists. Of cfg, only the fields
// about the schema, and IDPrefix, matter.
func OpenDryRun(ctx context.Context, store *eventstore.Store, world string, cfg Config) (*DryRun, error) {
	log, err := store.Log(ctx, world)
	if err != nil {
		return nil, err
	}
	return &DryRun{log: log, cfg: cfg}, nil
}

// isGame reports whether the caller works in its schema's newest version. A tool
// works in the head's, whatever later versions the schema may hold.
func (c Config) isGame() bool { return c.Schema != nil && !c.UseStoredSchema }

// planner works out an edit of a head.
type planner func(edit.Head) (edit.Plan, error)

// editFunc plans a restore or a merge on the head and, unless it is a dry run's,
// commits it. Beside an error it returns nothing, unless the commit was made.
type editFunc func(context.Context, ecs.Kind, planner) (edit.Plan, Outcome, error)

func (r *Recorder) edit(ctx context.Context, kind ecs.Kind, planner planner) (_ edit.Plan, _ Outcome, err error) {
	defer wrap(&err, "%s", kind)
	defer r.stopOnPanic(&err)
	if err = r.flushAll(ctx); err == nil {
		err = r.upgradeGame(ctx)
	}
	if err != nil {
		return edit.Plan{}, Outcome{}, err
	}
	plan, generation, err := r.planBesideErase(ctx, kind, planner)
	outcome := Outcome{Head: r.head.tick, Version: r.head.version}
	if err == nil && len(plan.Changes) > 0 {
		err = r.commitEdit(ctx, kind, plan.Changes, plan.Request, &generation, &outcome)
	}
	if err != nil && !outcome.Written {
		return edit.Plan{}, Outcome{}, err
	}
	return plan, outcome, err
}

// planBesideErase plans an edit, unless an erase is at work meanwhile, whose data it might bring back.
// It returns the generation in which the plan holds.
func (r *Recorder) planBesideErase(ctx context.Context, kind ecs.Kind, planner planner) (edit.Plan, int64, error) {
	before, err := r.Log().World(ctx)
	if err != nil {
		return edit.Plan{}, 0, err
	}
	plan, planned := r.plan(ctx, kind, planner)
	after, err := r.Log().World(ctx)
	if err == nil && (before.Erasing || after.Generation != before.Generation) {
		err = fmt.Errorf("%w: data is being erased from world %q; wait for that erase, or run it again if it was cut short", eventstore.ErrConflict, r.name)
	}
	return plan, before.Generation, cmp.Or(err, planned)
}

// plan runs a planner on the head of a recorder whose encoder is idle, and makes resident the entities that are to change.
func (r *Recorder) plan(ctx context.Context, kind ecs.Kind, planner planner) (plan edit.Plan, err error) {
	t := r.timeline
	h := edit.Head{
		Log: r.Log(), Schema: r.schema, State: t.state, Tick: r.head.tick, LastID: r.head.lastID, IDPrefix: r.cfg.IDPrefix,
		Unstored: t.sampler.withHeld(t.uncommitted.Delta().Events), Crossing: r.uncommittedCrossing(),
	}
	if kind == ecs.KindUpgrade {
		if h.State, err = t.wholeHead(ctx); err != nil {
			return plan, err
		}
	} else if r.cfg.Partial {
		h.Hold, h.Store = r.holdSelection, r.store
	}
	plan, err = planner(h)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.holdFrom(h.State, plan.Changes)
	return plan, err
}

// commitEdit commits changes at the next tick, with the request as its meta, and
// waits until it is durable. It completes the outcome once the commit is made.
func (r *Recorder) commitEdit(ctx context.Context, kind ecs.Kind, changes []ecs.Change, request any, generation *int64, outcome *Outcome) error {
	if r.head.tick == math.MaxInt64 {
		return invalid("world %q has no tick left after %d", r.name, r.head.tick)
	}
	meta, err := ecs.Encode(map[ecs.Kind]any{kind: request})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	events := delta.Of(changes, edit.Actor(kind)).Events
	ahead := len(r.timeline.upgrade) + len(r.timeline.sampler.withHeld(nil))
	header := eventstore.Entry{Commit: ecs.Commit{Tick: r.NextTick(), Kind: kind, Meta: meta}, Action: eventstore.NewAction(ctx, string(kind)), Generation: generation}
	if outcome.Events, err = r.record(header, events); err != nil {
		return err
	}
	if changes != nil {
		outcome.Changes = r.timeline.loadedChanges(changes)
	}
	if len(r.unconfirmed) > 0 { // then record has counted only the tick's own events
		outcome.Events += ahead
		r.confirm(r.head.tick)
	}
	outcome.Head, outcome.Written = r.head.tick, true
	return r.Wait(ctx, r.head.tick)
}

// head reads the head as written.
func (d *DryRun) head(ctx context.Context) (edit.Head, error) {
	world, err := d.log.World(ctx)
	if err != nil {
		return edit.Head{}, err
	}
	h := edit.Head{Log: d.log, State: &ecs.State{Version: 1}, Tick: noTick, LastID: world.LastID, IDPrefix: d.cfg.IDPrefix}
	if h.Schema, _, err = schemaFor(world, d.cfg); err != nil || world.Empty {
		return h, err
	}
	h.Tick = world.Head
	h.State, err = d.log.State(ctx, ecs.AtTick(world.Head), eventstore.Filter{})
	return h, err
}

func (d *DryRun) edit(ctx context.Context, kind ecs.Kind, planner planner) (edit.Plan, Outcome, error) {
	var upgrade, plan edit.Plan
	h, err := d.head(ctx)
	if err == nil && d.cfg.isGame() && h.State.Version != h.Schema.Version() {
		h.State, upgrade, err = h.Upgrade(ctx, h.Schema.Version())
	}
	if err == nil {
		plan, err = planner(h)
	}
	if err != nil {
		return edit.Plan{}, Outcome{}, fmt.Errorf("%s: %w", kind, err)
	}
	outcome := Outcome{Head: h.Tick, Version: h.State.Version, Changes: plan.Changes}
	if len(plan.Changes) > 0 {
		outcome.Events = len(upgrade.Changes) + len(plan.Changes)
	}
	return plan, outcome, nil
}
