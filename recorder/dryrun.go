package recorder

import (
	"context"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/upcast"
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
	// handles already hold these values; see [Component.Changed].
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
// about the schema matter.
func OpenDryRun(ctx context.Context, store *eventstore.Store, world string, cfg Config) (*DryRun, error) {
	log, err := store.Log(ctx, world)
	if err != nil {
		return nil, err
	}
	return &DryRun{log: log, cfg: cfg}, nil
}

// site is the head of a world, as a restore or a merge finds it. A recorder and a
// dry run differ only in where it comes from, and in whether it can commit.
type site struct {
	log      *eventstore.Log
	schema   *upcast.Schema
	state    *ecs.State // not to be changed
	head     ecs.Tick
	lastID   int64
	unstored []ecs.Event // changes that state has and the log does not
	recorder *Recorder   // nil in a dry run
	upgrade  int         // in a dry run, the events of the upgrade that would come first
}

// isGame reports whether the caller works in its schema's newest version. A tool
// works in the head's, whatever later versions the schema may hold.
func (c Config) isGame() bool { return c.Schema != nil && !c.UseStoredSchema }

func (r *Recorder) site(ctx context.Context) (*site, error) {
	if r.writer == nil {
		return nil, invalid("a replay that stores nothing has no history to work on")
	}
	if err := r.quiesce(ctx); err != nil {
		return nil, err
	}
	if r.cfg.isGame() {
		if err := r.upgradeHead(ctx); err != nil {
			return nil, err
		}
	}
	loose := r.line.loose.step()
	return &site{
		log: r.Log(), schema: r.schema, state: r.line.state, head: r.head.tick, lastID: r.head.lastID,
		unstored: r.line.sampler.exact(&loose), recorder: r,
	}, nil
}

// load reads the head as written.
func (d *DryRun) load(ctx context.Context) (*site, error) {
	world, err := d.log.World(ctx)
	if err != nil {
		return nil, err
	}
	s := &site{log: d.log, state: &ecs.State{Version: 1}, head: noTick, lastID: world.LastID}
	if s.schema, _, err = schemasFor(world, d.cfg); err != nil || world.Empty {
		return s, err
	}
	s.head = world.Head
	s.state, err = d.log.State(ctx, ecs.AtTick(world.Head), eventstore.Filter{})
	return s, err
}

func (d *DryRun) site(ctx context.Context) (*site, error) {
	s, err := d.load(ctx)
	if err != nil || !d.cfg.isGame() || s.state.Version == s.schema.Version() {
		return s, err
	}
	written := s.state
	if s.state, err = s.schema.State(ctx, written, s.schema.Version()); err != nil {
		return nil, err
	}
	s.upgrade = len(ecs.Diff(written, s.state))
	return s, nil
}

// finish commits the changes, if there are any, with the request as their meta.
func (s *site) finish(ctx context.Context, kind ecs.Kind, changes []ecs.Change, request any) (Outcome, error) {
	outcome := Outcome{Head: s.head, Version: s.state.Version, Changes: changes}
	switch {
	case len(changes) == 0:
		return outcome, nil
	case s.recorder == nil:
		outcome.Events = s.upgrade + len(changes)
		return outcome, nil
	}
	return s.recorder.commitRequest(ctx, outcome, kind, eventsFor(changes, "worldstore:"+string(kind)), request)
}

// commitRequest commits events, completes the outcome and waits until it is durable.
func (r *Recorder) commitRequest(ctx context.Context, outcome Outcome, kind ecs.Kind, events []ecs.Event, request any) (Outcome, error) {
	meta, err := ecs.Encode(map[ecs.Kind]any{kind: request})
	if err != nil {
		return Outcome{}, fmt.Errorf("meta: %w", err)
	}
	if outcome.Events, err = r.commitNow(ctx, kind, meta, events); err != nil {
		return Outcome{}, err
	}
	outcome.Head, outcome.Written = r.head.tick, true
	return outcome, r.Wait(ctx, r.head.tick)
}
