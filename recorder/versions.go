package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/recorder/internal/edit"
	"github.com/worldstore/worldstore/upcast"
)

// schemaFor returns the schema to work with, and its document unless the world has as much already.
// Or it returns the reason why a build with that configuration may not write to the world.
func schemaFor(world eventstore.World, cfg Config) (schema *upcast.Schema, toStore ecs.Value, err error) {
	stored, err := upcast.FromDocument(world.Schema)
	if err != nil {
		return nil, "", fmt.Errorf("the schema stored with world %q: %w", world.Name, err)
	}
	if cfg.Schema == nil && cfg.UseStoredSchema {
		return stored, "", nil
	}
	version := world.Version
	if world.Empty {
		version = 1
	}
	if err := cfg.Schema.Check(stored, version); err != nil && (!cfg.CorrectSchema || !errors.Is(err, upcast.ErrRewritten)) {
		return nil, "", fmt.Errorf("world %q: %w", world.Name, err)
	}
	return cfg.Schema, documentToStore(cfg.Schema, stored), nil
}

// checkFormat refuses a schema that the first release could not read, while that may still use the database.
func checkFormat(ctx context.Context, store *eventstore.Store, schema *upcast.Schema) error {
	needed := private.StepsOf(schema).Format()
	if needed == 1 {
		return nil
	}
	format, err := store.Format(ctx)
	if err == nil && format < needed {
		err = fmt.Errorf("a schema with steps across entities, refs in a version or a ref that starts with keys needs format %d: %w", needed, eventstore.ErrNotFinalized)
	}
	return err
}

// documentToStore returns schema's stored form, or "" if the world has as much
// already. A build leaves alone the later versions that were stored ahead of it.
func documentToStore(schema, stored *upcast.Schema) ecs.Value {
	if schema == nil || schema.Document() == stored.Document() {
		return ""
	}
	if stored.Version() > schema.Version() && schema.Check(stored, schema.Version()) == nil {
		return ""
	}
	return schema.Document()
}

// Schema returns the schema in force, which is nil if there is none.
func (r *Recorder) Schema() *upcast.Schema { return r.schema }

// Version returns the version of the recorder's state. That is the head's, until
// [Track], [Recorder.State] or [Recorder.Commit] raises it to the schema's newest.
func (r *Recorder) Version() int { return r.head.version }

// SetSchema puts another schema in force and stores it with the world, after the
// same checks as [Open]; correct is as [Config.CorrectSchema]. It changes no
// tick. In an empty world the schema is stored with the first commit. It is
// refused once components are tracked, since their types belong to one schema.
func (r *Recorder) SetSchema(ctx context.Context, schema *upcast.Schema, correct bool) error {
	if len(r.tables) > 0 || r.cfg.Partial && len(r.timeline.residents.loads) > 0 || r.upgradePending() {
		return invalid("world %q: the schema cannot change under a running game", r.name)
	}
	if err := r.flushAll(ctx); err != nil {
		return err
	}
	_, document, err := schemaFor(r.writer.World(), Config{Schema: schema, CorrectSchema: correct})
	if err != nil {
		return err
	}
	if err := cmp.Or(schema.Check(nil, r.head.version), checkFormat(ctx, r.store, schema)); err != nil {
		return fmt.Errorf("world %q: %w", r.name, err)
	}
	if document != "" && r.head.tick != noTick {
		return r.storeSchema(ctx, schema)
	}
	r.schema, r.timeline.schema = schema, document
	return nil
}

// storeSchema stores a schema without a commit, and puts it in force. A correction changes what old ticks say, so it is audited.
func (r *Recorder) storeSchema(ctx context.Context, schema *upcast.Schema) error {
	var action eventstore.Action
	if _, _, err := schemaFor(r.writer.World(), Config{Schema: schema}); errors.Is(err, upcast.ErrRewritten) {
		action = eventstore.NewAction(ctx, "correction")
	}
	if err := r.writer.SetSchema(ctx, schema.Document(), action); err != nil {
		return err
	}
	r.schema, r.timeline.schema = schema, ""
	return nil
}

// upgradePending reports whether the state has been raised above the head's version.
func (r *Recorder) upgradePending() bool {
	r.encoder.wait()
	return len(r.unconfirmed) == 0 && r.timeline.stored.version != r.head.version && r.head.tick != noTick
}

// upgradeGame raises a game's state to its version, if nothing has yet.
func (r *Recorder) upgradeGame(ctx context.Context) error {
	if r.cfg.isGame() && r.head.version != r.schema.Version() {
		return r.upgradeHead(ctx)
	}
	return r.Err()
}

// upgradeHead drains, and raises the state in memory to the schema's newest
// version. The events that do so open the next tick that is stored.
func (r *Recorder) upgradeHead(ctx context.Context) error {
	plan, err := r.raiseVersion(ctx)
	if len(plan.Warnings) > 0 {
		r.cfg.Logger.Warn("the upgrade has warnings", "count", len(plan.Warnings), "first", plan.Warnings[0].Message)
	}
	return err
}

// raiseVersion is upgradeHead for a caller that reports the warnings itself.
func (r *Recorder) raiseVersion(ctx context.Context) (plan edit.Plan, err error) {
	version := r.schema.Version()
	switch err := r.drain(ctx); {
	case err != nil || version == r.head.version:
		return plan, err
	case version < r.head.version:
		return plan, fmt.Errorf("world %q: %w", r.name, r.schema.Check(nil, r.head.version))
	case len(r.unconfirmed) > 0:
		return plan, fmt.Errorf("upgrade world %q: %w", r.name, ErrUnconfirmed)
	}
	if plan, err = r.planUpgrade(ctx, version); err != nil {
		return plan, err
	}
	t, events := r.timeline, upgradeEvents(plan)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.state.Apply(ecs.Commit{Tick: r.head.tick, Version: version, Events: events})
	t.noteChanged(events, r.head.tick+1)
	for id := range entitiesOf(events) {
		r.noteID(id)
	}
	r.reservedIDs = max(r.reservedIDs, r.head.lastID) // a rollback does not undo the upgrade
	t.upgrade, t.recent = append(t.upgrade, events...), nil
	r.head.version, r.upgradeWarnings = version, warningsOf(plan)
	return plan, nil
}

func (r *Recorder) planUpgrade(ctx context.Context, version int) (_ edit.Plan, err error) {
	if r.head.tick == noTick {
		return edit.Plan{}, nil
	}
	defer wrap(&err, "upgrade world %q from version %d to %d", r.name, r.head.version, version)
	return r.plan(ctx, ecs.KindUpgrade, func(h edit.Head) (edit.Plan, error) {
		_, plan, err := h.Upgrade(ctx, version)
		return plan, err
	})
}

func upgradeEvents(plan edit.Plan) []ecs.Event {
	return delta.Of(plan.Changes, edit.Actor(ecs.KindUpgrade)).Events
}

// eventsOf returns what a new line does to the state, and the version that leaves it in.
func (r *Recorder) eventsOf(ctx context.Context, line *ecs.Line) ([]ecs.Event, int, error) {
	version, err := r.versionOf(line)
	if err != nil {
		return nil, 0, err
	}
	head := r.head.version
	switch {
	case line.Frame != nil && r.cfg.Partial && r.head.tick != noTick:
		return nil, 0, invalid("a frame is the whole world, and only a part of it is held: send a delta, or merge the frame")
	case line.Frame != nil:
		frame, err := checkFrame(line.Frame, r.timeline.state)
		if err != nil {
			return nil, 0, err
		}
		if version < head {
			frame = frame.Clone()
			frame.Version, version = version, head
			if frame, err = r.schema.State(ctx, frame, head); err != nil {
				return nil, 0, err
			}
		}
		events := delta.Of(ecs.Diff(r.timeline.state, frame), "").Events
		for i := range events {
			events[i].Actor = line.Actors[events[i].Entity]
		}
		return events, version, nil
	case len(line.Actors) > 0:
		return nil, 0, invalid("Actors belongs to a frame; in a delta, each event names its actor")
	case version < head:
		return nil, 0, invalid("a delta of version %d cannot follow version %d: send a frame, which can be upcast", version, head)
	case version > head && !line.Upgraded:
		upgrade, err := r.planUpgrade(ctx, version)
		return append(upgradeEvents(upgrade), line.Events...), version, err
	}
	return line.Events, version, nil
}

// versionOf returns the version that a new line is written in.
func (r *Recorder) versionOf(line *ecs.Line) (int, error) {
	head, known := r.head.version, r.schema.Version()
	switch version := line.Version; {
	case version == 0 && head > 1:
		return 0, invalid(`the line states no version, and the world is at version %d: give it a "version", or use --data-version`, head)
	case version == 0:
		return 1, nil
	case version <= max(head, known), r.schema == nil && r.head.tick == noTick:
		// A world with no schema may begin at any version, since nothing older needs steps.
		return version, nil
	case r.schema == nil:
		return 0, invalid("the line is of version %d, and the world, at version %d, has no schema that leads there: give one with --schema", version, head)
	default:
		return 0, invalid("the line is of version %d, newer than the schema, which ends at version %d", version, known)
	}
}
