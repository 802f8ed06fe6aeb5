package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

// operations are what a script can do. Each takes its details from its own seed
// and the model, so any part of a script is a script too, which lets it shrink.
var operations = map[string]struct {
	weight int
	apply  func(*turn, context.Context) error
}{
	"append":   {12, func(t *turn, ctx context.Context) error { return t.append(ctx, false, 0) }},
	"pack":     {8, func(t *turn, ctx context.Context) error { return t.append(ctx, true, 0) }},
	"crowd":    {0, func(t *turn, ctx context.Context) error { return t.append(ctx, t.oneIn(2), 2500) }},
	"misuse":   {2, (*turn).misuse},
	"snapshot": {4, (*turn).snapshot},
	"tag":      {3, (*turn).tag},
	"fork":     {5, (*turn).fork},
	"rewind":   {2, (*turn).rewind},
	"drop":     {3, (*turn).drop},
	"restore":  {3, (*turn).restore},
	"undo":     {2, (*turn).undo},
	"merge":    {2, (*turn).merge},
	"upgrade":  {1, (*turn).upgrade},
	"copy":     {3, (*turn).copy},
	"compact":  {6, (*turn).compact},
	"thin":     {3, (*turn).thin},
	"prune":    {4, (*turn).prune},
	"erase":    {4, (*turn).erase},
}

// turn is one operation, applied to the store and to the model.
type turn struct {
	dice
	store *eventstore.Store
	share float64 // how often writers take snapshots
	model model   // changed to match
	name  string  // the world acted on, which may not exist
	other string  // the name of any world to be made, which may be taken
	did   string  // for the report of a failure
	audit string  // the action that the audit must gain, if any

	audits  []string // more entries, each a world and an action
	gradual bool     // it is not atomic, so a reader may see a part of it
}

// outcome compares the store's verdict with the model's, and reports whether
// both accepted.
func outcome(err error, want refusal) (done bool, failure error) {
	if got := classify(err); got != want {
		return false, fmt.Errorf("the store's error is %v, but the model's is %q", err, want) //nolint:errorlint // err may be nil
	}
	return want == accepted, nil
}

func (t *turn) onLog(ctx context.Context, do func(*eventstore.Log) error) error {
	log, err := t.store.Log(ctx, t.name)
	if err != nil {
		return err
	}
	return do(log)
}

func (t *turn) onRecorder(ctx context.Context, config recorder.Config, do func(*recorder.Recorder) error) error {
	config.SnapshotShare = t.share
	rec, err := recorder.Open(ctx, t.store, t.name, config)
	if err != nil {
		return err
	}
	return errors.Join(do(rec), rec.Close(ctx))
}

// asTool is how worldctl opens a world.
func (t *turn) asTool() recorder.Config {
	return recorder.Config{MustExist: true, UseStoredSchema: true, Packed: t.oneIn(3), Partial: t.partial()}
}

// partial says, for about half of the turns, that the recorder is to hold only a part of the world.
func (t *turn) partial() bool { return len(t.model[t.name].commits)%2 == 1 }

// adopt copies into the model what the store was free to choose for a commit:
// the order of events on different values and, if the commit is the store's own,
// its time and meta. They must stay as they are from then on.
func (t *turn) adopt(ctx context.Context, name string, i int, own bool) error {
	w := t.model[name]
	want := w.commits[i]
	log, err := t.store.Log(ctx, name)
	if err != nil {
		return err
	}
	for got, err := range log.Commits(ctx, want.Tick, want.Tick) {
		if err != nil {
			return err
		}
		if own {
			want.Time, want.Meta = got.Time, got.Meta
		}
		if err := mismatch(fmt.Sprint("commit ", want.Tick), inKeyOrder(got), inKeyOrder(want.Commit)); err != nil {
			return err
		}
		w.commits = slices.Clone(w.commits)
		w.commits[i].Commit, t.model[name] = got, w
		if own {
			w.windClocks(i)
		}
	}
	return nil
}

func inKeyOrder(c ecs.Commit) []string {
	c.Events = slices.SortedStableFunc(slices.Values(c.Events), func(a, b ecs.Event) int {
		return compareKeys(key{a.Entity, a.Component}, key{b.Entity, b.Component})
	})
	return commitLines(c)
}

// append writes a few frames and deltas, now and then as a newer build. A crowd
// is that many more entities, enough to fill several pages.
func (t *turn) append(ctx context.Context, packed bool, crowd int) error {
	w := t.model[t.name]
	version, known := w.head().Version, len(w.commits)
	if version < newestVersion && t.oneIn(7) {
		version += 1 + t.IntN(newestVersion-version)
	}
	ids := slices.Clone(entityIDs)
	for i := range crowd {
		ids = append(ids, fmt.Sprint("npc", i))
	}
	var lines []ecs.Line
	for range 1 + t.IntN(5) {
		head := w.head()
		line := ecs.Line{Commit: ecs.Commit{
			Tick:    head.Tick + pick(t.dice, []ecs.Tick{1, 1, 1, 1, 1, 1, 2, 3, 10, 1 << 33}),
			Time:    head.Time.Add(time.Duration(t.IntN(5_000_000)-1_000_000) * time.Microsecond),
			Version: version,
			Kind:    ecs.KindTick,
			Inputs:  pick(t.dice, []ecs.Value{"", `{"ann":"fire"}`}),
			Meta:    pick(t.dice, []ecs.Value{"", "", `[1,"\u0000"]`}),
		}}
		stored := line.Commit
		if t.oneIn(8) && crowd == 0 {
			frame := t.state(20, version)
			line.Frame, stored.Events = frame.frame(version), eventsBetween(head.state, frame, "")
		} else {
			line.Events = t.events(t.IntN(14+2*crowd), version, ids)
			stored.Events = append(eventsBetween(head.state, head.in(version), "worldstore:upgrade"), line.Events...)
		}
		lines, w = append(lines, line), w.with(stored)
	}
	t.did = fmt.Sprintf("%d lines in version %d, to tick %d", len(lines), version, w.head().Tick)
	config := recorder.Config{Schema: schema.Until(max(version, t.IntN(newestVersion+1))), Packed: packed}
	config.Partial = t.partial() && !slices.ContainsFunc(lines, func(line ecs.Line) bool { return line.Frame != nil })
	err := t.onRecorder(ctx, config, func(rec *recorder.Recorder) error {
		for i, line := range lines {
			if _, err := rec.Write(ctx, line); err != nil {
				return err
			}
			if t.oneIn(2) {
				if err := rec.Flush(ctx); err != nil {
					return err
				}
			}
			if t.oneIn(10) { // a resend changes nothing
				if _, err := rec.Write(ctx, lines[t.IntN(i+1)]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	t.model[t.name] = w
	for i := known; i < len(w.commits) && err == nil; i++ {
		err = t.adopt(ctx, t.name, i, false)
	}
	return err
}

// misuse writes what must be refused.
func (t *turn) misuse(ctx context.Context) error {
	w, ok := t.model[t.name]
	head, config, want := w.head(), recorder.Config{Schema: schema}, invalid
	line := ecs.Line{Commit: ecs.Commit{Tick: head.Tick + 1, Version: head.Version, Events: []ecs.Event{{Entity: "1", Component: "Name", Data: `"eve"`}}}}
	switch choice := t.IntN(4); {
	case choice == 0 && ok:
		t.did, line.Tick, want = "a different line for a stored tick", pick(t.dice, w.commits).Tick, conflict
	case choice == 1 && head.Version > 1:
		t.did, line.Version = "a delta of an older version", head.Version-1
	case choice == 2 && head.Version > 1:
		t.did, config.Schema = "an older build", schema.Until(head.Version-1)
	default:
		t.did, line.Events = "a bad name after a good event", append(line.Events, ecs.Event{Entity: "a\xff", Component: "Name", Data: "1"})
	}
	_, err := outcome(t.onRecorder(ctx, config, func(rec *recorder.Recorder) error {
		written, err := rec.Write(ctx, line)
		if err == nil && written.Unchecked && t.model.anyErased() {
			return eventstore.ErrConflict // an erased tick cannot be compared, so the line is skipped with a notice
		}
		return err
	}), want)
	return err
}

func (t *turn) snapshot(ctx context.Context) error {
	_, want := t.model[t.name].find(ecs.Head())
	_, err := outcome(t.onLog(ctx, func(log *eventstore.Log) error {
		_, _, err := log.Snapshot(ctx)
		return err
	}), want)
	return err
}

// aim picks a position in the world, and says what the model makes of it.
func (t *turn) aim() (w world, pos ecs.Position, index int, want refusal) {
	w = t.model[t.name]
	pos = t.position(w)
	index, want = w.find(pos)
	t.did = "at " + pos.String()
	return w, pos, index, want
}

// aimNew is aim for an operation that makes a world. It has one fault at most,
// because nothing says which of two is reported.
func (t *turn) aimNew() (w world, pos ecs.Position, index int, want refusal) {
	w, pos, index, want = t.aim()
	if _, taken := t.model[t.other]; taken && want == accepted {
		want = exists
	} else if taken {
		t.other = "unused"
	}
	t.did += fmt.Sprintf(", as %q", t.other)
	return w, pos, index, want
}

func (t *turn) tag(ctx context.Context) error {
	w, pos, i, want := t.aim()
	name, force := pick(t.dice, tagNames), t.oneIn(2)
	tick, has := w.tags[name]
	w.tags = cloneMap(w.tags)
	do := func(log *eventstore.Log) error {
		_, err := log.Tag(ctx, name, pos, eventstore.TagOptions{Move: force})
		return err
	}
	if has && t.oneIn(2) {
		t.did, want, do = "delete "+name, accepted, func(log *eventstore.Log) error { return log.DeleteTag(ctx, name) }
		delete(w.tags, name)
	} else if want == accepted {
		if force = force || tick == w.commits[i].Tick; has && !force {
			want = exists
		}
		w.tags[name] = w.commits[i].Tick
	}
	done, err := outcome(t.onLog(ctx, do), want)
	if done {
		t.model[t.name] = w
	}
	return err
}

func (t *turn) fork(ctx context.Context) error {
	w, pos, i, want := t.aimNew()
	done, err := outcome(t.onLog(ctx, func(log *eventstore.Log) error {
		_, err := log.Fork(ctx, t.other, pos)
		return err
	}), want)
	if done {
		t.model[t.other] = w.fork(i)
	}
	return err
}

func (t *turn) rewind(ctx context.Context) error {
	w, pos, i, want := t.aimNew()
	done, err := outcome(t.onLog(ctx, func(log *eventstore.Log) error {
		_, err := log.Rewind(ctx, pos, eventstore.RewindOptions{KeepAs: t.other})
		return err
	}), want)
	if done {
		t.model[t.other], t.model[t.name], t.audit = w, w.fork(i), "rewind"
	}
	return err
}

func (t *turn) drop(ctx context.Context) error {
	_, want := t.model[t.name].find(ecs.Head())
	done, err := outcome(t.onLog(ctx, func(log *eventstore.Log) error { return log.Drop(ctx, eventstore.DropOptions{}) }), want)
	if done {
		t.audit = "drop"
	}
	delete(t.model, t.name)
	return err
}

func (t *turn) compact(ctx context.Context) error {
	_, pos, _, want := t.aim()
	_, err := outcome(t.onLog(ctx, func(log *eventstore.Log) error {
		_, err := log.Compact(ctx, pos)
		return err
	}), want)
	return err
}

func (t *turn) prune(ctx context.Context) error {
	w, pos, i, want := t.aim()
	if _, relative := pos.BeforeHead(); relative && want == outOfRange {
		want = accepted // a retention policy longer than the history has nothing to do
	}
	options := eventstore.PruneOptions{DryRun: t.oneIn(8)}
	var report eventstore.PruneReport
	done, err := outcome(t.onLog(ctx, func(log *eventstore.Log) (err error) {
		report, err = log.Prune(ctx, pos, options)
		return err
	}), want)
	if !done {
		return err
	}
	for _, tick := range w.tags {
		held, _ := w.find(ecs.AtTick(tick))
		i = min(i, held)
	}
	if report.First != w.commits[i].Tick || report.Commits != int64(i) {
		return fmt.Errorf("the report is %+v, but the model drops %d commits and keeps tick %d", report, i, w.commits[i].Tick)
	}
	if options.DryRun || i == 0 {
		return nil
	}
	w = w.from(i)
	w.commits[0].Kind, t.model[t.name], t.audit = ecs.KindBase, w, "prune"
	return t.adopt(ctx, t.name, 0, false)
}

// copy exports a range and imports it as a new world.
func (t *turn) copy(ctx context.Context) error {
	w, pos, i, want := t.aim()
	if _, taken := t.model[t.other]; taken {
		return nil
	}
	if t.oneIn(2) && want == accepted {
		pos, i = ecs.First(), 0
	}
	t.did = fmt.Sprintf("from %v, as %q", pos, t.other)
	var file bytes.Buffer
	_, err := savefile.Export(ctx, t.store, t.name, &file, savefile.ExportOptions{From: pos, To: ecs.Head()})
	if done, err := outcome(err, want); !done {
		return err
	}
	options := savefile.ImportOptions{Recorder: recorder.Config{UseStoredSchema: true, Packed: t.oneIn(2), SnapshotShare: t.share}}
	if _, err := savefile.Import(ctx, t.store, t.other, &file, options); err != nil {
		return err
	}
	t.model[t.other] = w.clip(i)
	return t.adopt(ctx, t.other, 0, false)
}

// settle records the commit that restore, merge or upgrade made to reach a
// state, if one was needed, and compares what it reported.
func (t *turn) settle(ctx context.Context, kind ecs.Kind, version int, state values, got recorder.Outcome) error {
	w := t.model[t.name]
	head := w.head()
	events := eventsBetween(head.state, state, "worldstore:"+string(kind))
	written := len(events) > 0 || version > head.Version
	if written {
		w = w.with(ecs.Commit{Tick: head.Tick + 1, Version: version, Kind: kind, Events: events})
	}
	if got.Written != written || got.Head != w.head().Tick || got.Events != len(events) || got.Version != version {
		return fmt.Errorf("reported %+v, but the model has %d events, to tick %d in version %d", got, len(events), w.head().Tick, version)
	}
	if !written {
		return nil
	}
	t.model[t.name], t.audit = w, string(kind)
	return t.adopt(ctx, t.name, len(w.commits)-1, true)
}

func (t *turn) restoreWith(ctx context.Context, options recorder.RestoreOptions, want refusal) (result recorder.RestoreResult, done bool, err error) {
	t.did = fmt.Sprintf("%+v", options)
	done, err = outcome(t.onRecorder(ctx, t.asTool(), func(rec *recorder.Recorder) (err error) {
		result, err = rec.Restore(ctx, options)
		return err
	}), want)
	return result, done, err
}

func (t *turn) restore(ctx context.Context) error {
	w, pos, i, want := t.aim()
	head, sel := w.head(), t.selection(w.head().Version)
	result, done, err := t.restoreWith(ctx, recorder.RestoreOptions{To: pos, Selection: sel}, want)
	if !done {
		return err
	}
	old := w.commits[i].in(head.Version)
	keep := selectsInAny(sel, head.state, old)
	state := head.state.where(func(k key) bool { return !keep(k) })
	maps.Copy(state, old.where(keep))
	return t.settle(ctx, ecs.KindRestore, head.Version, state, result.Outcome)
}

// undo restores what some actors did.
func (t *turn) undo(ctx context.Context) error {
	w, pos, i, want := t.aim()
	if want == accepted && w.commits[i].Version != w.head().Version {
		want = invalid
	}
	options, until := recorder.RestoreOptions{To: pos, Actors: pick(t.dice, [][]string{{"ann"}, {"bob"}, {"ann", "bob"}})}, w.head().Tick
	if want == accepted && t.oneIn(3) {
		until = pick(t.dice, w.commits[i:]).Tick
		options.Until = ecs.AtTick(until)
	}
	result, done, err := t.restoreWith(ctx, options, want)
	if !done {
		return err
	}
	state, skipped := w.undoing(options.Actors, i, until)
	var reported []key
	for _, skip := range result.Skipped {
		reported = append(reported, key{skip.Entity, skip.Component})
	}
	if slices.SortFunc(reported, compareKeys); !slices.Equal(reported, skipped) {
		return fmt.Errorf("skipped %v, but the model skips %v", reported, skipped)
	}
	return t.settle(ctx, ecs.KindRestore, w.head().Version, state, result.Outcome)
}

func (t *turn) merge(ctx context.Context) error {
	w := t.model[t.name]
	_, want := w.find(ecs.Head())
	head, version := w.head(), 1+t.IntN(w.head().Version)
	save := t.state(8, version)
	save[key{"1", "Name"}] = `"ann"`
	options := recorder.MergeOptions{NewIDs: t.oneIn(2), Whole: true}
	if save[key{"", "Health"}] != "" {
		options.Resources = []string{"Health"}
	}
	t.did = fmt.Sprintf("version %d, %+v", version, options)
	var result recorder.MergeResult
	done, err := outcome(t.onRecorder(ctx, t.asTool(), func(rec *recorder.Recorder) (err error) {
		result, err = rec.Merge(ctx, save.frame(version), options)
		return err
	}), want)
	if !done {
		return err
	}
	rename := func(id string) string { return cmp.Or(result.IDs[id], id) }
	incoming, ids := values{}, map[string]string{}
	for k, value := range upcastValues(save, version, head.Version) {
		id := rename(k.entity)
		if k.entity == "" && !slices.Contains(options.Resources, k.component) {
			continue
		}
		if k.entity != "" && options.NewIDs && (w.used[id] || id == k.entity && result.IDs[id] == "" || cmp.Or(ids[id], k.entity) != k.entity) {
			return fmt.Errorf("entity %q got the id %q, which is not new", k.entity, id)
		}
		incoming[key{id, k.component}], ids[id] = rewriteRefs(k.component, value, rename), k.entity
	}
	state := head.state.where(func(k key) bool { return ids[k.entity] == "" })
	maps.Copy(state, incoming)
	return t.settle(ctx, ecs.KindMerge, head.Version, state, result.Outcome)
}

func (t *turn) upgrade(ctx context.Context) error {
	w := t.model[t.name]
	_, want := w.find(ecs.Head())
	version := 1 + t.IntN(newestVersion)
	if want == accepted && version < w.head().Version {
		want = invalid
	}
	t.did = fmt.Sprint("to version ", version)
	var result recorder.UpgradeResult
	done, err := outcome(t.onRecorder(ctx, recorder.Config{MustExist: true, Schema: schema.Until(version), Partial: t.partial()}, func(rec *recorder.Recorder) (err error) {
		result, err = rec.Upgrade(ctx)
		return err
	}), want)
	if !done {
		return err
	}
	return t.settle(ctx, ecs.KindUpgrade, version, w.head().in(version), result.Outcome)
}
