package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/internal/read/selector"
)

const (
	// maxLoads bounds the loads that have been started and not collected.
	maxLoads = 4096
	// fetchTimeout ends a read on a connection that has gone silent. It grows with each try, since the read may just be large.
	fetchTimeout = 30 * time.Second
)

// LoadResult is what came of a call of [Recorder.StartLoad].
type LoadResult struct {
	// Selection is what was asked for.
	Selection ecs.Selection
	// Changes and Err are what [Recorder.Load] would have returned.
	Changes []ecs.Change
	Err     error
}

// load is one reading of a selection.
type load struct {
	selection ecs.Selection
	selector  *selector.Selector
	durable   ecs.Tick // when it started
	jobs      int      // that the encoder had been given by then
	finished  atomic.Bool

	// Set before finished is.
	ids   []string   // the entities chosen, in order
	state *ecs.State // their values, unless they are resident
	err   error
}

// Load brings entities into a recorder that is [Config.Partial], and waits for the
// database to do so. It sees every change handed over so far, durable or not, and
// records nothing. Entities are loaded whole, so the selection may not choose components.
//
// It returns the values of those that exist and were not loaded already, by entity and
// component. The handles hold them too; see [Component.Changed]. If a value does not
// pass the checks of [Track], nothing is loaded and the recorder goes on.
func (r *Recorder) Load(ctx context.Context, selection ecs.Selection) (changes []ecs.Change, err error) {
	defer wrap(&err, "load from world %q", r.name)
	defer r.stopOnPanic(&err)
	l, err := r.readNow(ctx, selection)
	if err != nil {
		return nil, err
	}
	return r.deliver(l)
}

// StartLoad is [Recorder.Load] for a game that cannot wait. The entities are read on
// another goroutine, through any outage, and are loaded by a later call of
// [Recorder.FinishedLoads]. Which entities match is decided while they are read;
// their values are the latest when they arrive. With 4,096 loads under way, it fails with [ErrBufferFull].
func (r *Recorder) StartLoad(selection ecs.Selection) (err error) {
	defer wrap(&err, "load from world %q", r.name)
	if r.replaying {
		return invalid("a replay cannot know at which tick the load arrived: put arrivals in the inputs, and call Load for them")
	}
	l, err := r.newLoad(r.background, selection)
	if err != nil {
		return err
	}
	t := r.timeline
	if len(t.residents.loads) == maxLoads {
		return fmt.Errorf("%w: %d loads are under way; collect them with FinishedLoads", ErrBufferFull, maxLoads)
	}
	t.mu.Lock()
	t.residents.loads = append(t.residents.loads, l)
	t.mu.Unlock()
	// Loads take turns, so that a crowd logging in cannot use up the pool's connections.
	r.lastLoad = r.goAfter(r.lastLoad, func() {
		l.err = panics.Log(r.cfg.Logger, panics.Catch(func() error { return r.read(r.background, l) }))
		l.finished.Store(true)
	})
	return nil
}

// FinishedLoads loads what [Recorder.StartLoad] has read by now, and returns a result
// for each such call, in the order of the calls. It never waits for the database.
// Call it at the start of every tick, where it is cheapest.
func (r *Recorder) FinishedLoads() (results []LoadResult) {
	t := r.timeline
	if t.residents == nil || len(t.residents.loads) == 0 || !t.residents.loads[0].finished.Load() {
		return nil
	}
	r.submitDraft()
	r.encoder.paused(func(waiting []job) {
		for _, l := range t.residents.loads {
			if !l.finished.Load() || l.err == nil && t.awaits(l, waiting) {
				break
			}
			changes, err := r.deliver(l)
			wrap(&err, "load from world %q", r.name)
			results = append(results, LoadResult{l.selection, changes, err})
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.residents.loads = slices.Delete(t.residents.loads, 0, len(results))
	})
	return results
}

// Unload takes entities out of the handles of a recorder that is [Config.Partial].
// It records nothing and never waits: what has been handed over for them is stored
// with the next commit as usual, held-back samples too, and their memory is freed
// soon after that is durable. An entity that is not loaded is no error. With an
// [IDs], also call [IDs.Release], or [IDs.Sweep] would despawn the entities.
func (r *Recorder) Unload(ids ...string) error {
	err := r.checkPartial()
	for _, id := range ids {
		err = cmp.Or(err, ecs.CheckName(id))
	}
	if err != nil {
		return fmt.Errorf("unload from world %q: %w", r.name, err)
	}
	for _, id := range ids {
		r.dropEntity(unloaded, id, "")
	}
	return nil
}

// Loaded returns the ids of the entities that the game holds, in the order of [ecs.CompareIDs]:
// in a partial recorder those loaded or spawned, and otherwise all. It is nil once the recorder has stopped.
func (r *Recorder) Loaded() []string {
	if r.drain(r.background) != nil {
		return nil
	}
	var ids []string
	for id := range r.timeline.state.All() {
		if id != "" && r.timeline.loaded(id) {
			ids = append(ids, id)
		}
	}
	slices.SortFunc(ids, ecs.CompareIDs)
	return ids
}

func (r *Recorder) checkPartial() error {
	switch {
	case r.cfg.Partial:
		return r.Err()
	case r.replaying:
		return invalid("this replay holds the whole world; set ReplayOptions.Partial")
	}
	return invalid("the recorder holds the whole world; set Config.Partial")
}

func (r *Recorder) newLoad(ctx context.Context, selection ecs.Selection) (*load, error) {
	if len(selection.Only)+len(selection.Without) > 0 {
		return nil, invalid("an entity is loaded whole, so Only and Without cannot be used")
	}
	// The game may reuse its slice while the load is under way.
	selection.Entities, selection.Prefixes = slices.Clone(selection.Entities), slices.Clone(selection.Prefixes)
	chooser, err := selector.New(selection, r.schema)
	if err = cmp.Or(r.checkPartial(), err); err == nil {
		err = r.upgradeGame(ctx)
	}
	if err != nil {
		return nil, err
	}
	r.submitDraft()
	return &load{selection: selection, selector: chooser, durable: r.timeline.residents.durable(), jobs: r.encoder.submitted()}, nil
}

func (r *Recorder) readNow(ctx context.Context, selection ecs.Selection) (*load, error) {
	l, err := r.newLoad(ctx, selection)
	if err != nil {
		return nil, err
	}
	return l, r.read(ctx, l)
}

// read finds a load's entities in the log, overlaid by the resident ones. Any goroutine may call it.
func (r *Recorder) read(ctx context.Context, l *load) error {
	if err := cmp.Or(r.encoder.drainTo(ctx, l.jobs), r.Err()); err != nil {
		return err
	}
	t, next := r.timeline, l.selection
	byID := len(next.Entities) > 0 && reflect.DeepEqual(next, ecs.Selection{Entities: next.Entities})
	overlay, known := t.overlayFor(l, byID)
	if l.state = overlay; byID {
		next.Entities = slices.DeleteFunc(slices.Clone(next.Entities), func(id string) bool { return known[id] })
	} else if l.selector.Widens() {
		next.With, next.Where = nil, "" // an entity that does not match may still lead to one that does
	}
	asked := map[string]bool{}
	for more := !byID || len(next.Entities) > 0; more; more = l.selector.Widens() && len(next.Entities) > 0 {
		stored, err := t.residents.fetch(ctx, next)
		if err != nil {
			return err
		}
		for _, id := range next.Entities {
			asked[id] = true
		}
		for id, components := range stored.All() {
			if !known[id] {
				l.state.SetComponents(id, components)
			}
			// The log has given all that this one leads to, unless it was only referred to.
			asked[id] = asked[id] || (!next.Descendants || !next.WithRefs)
		}
		// A link that is not durable yet may lead to more.
		next.Prefixes = nil
		next.Entities = slices.DeleteFunc(l.selector.Reach(l.state).IDs(), func(id string) bool { return asked[id] })
	}
	chosen, err := l.selector.Select(ctx, l.state)
	if err != nil {
		return err
	}
	if l.state, l.ids = chosen, chosen.IDs(); byID { // one that does not exist yet may by the time that the load arrives
		l.ids = slices.Compact(slices.SortedFunc(slices.Values(l.selection.Entities), ecs.CompareIDs))
	}
	return nil
}

// overlayFor copies the resident entities that a load must not, or need not, take from the log.
func (t *timeline) overlayFor(l *load, byID bool) (*ecs.State, map[string]bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	overlay, known := &ecs.State{Version: t.state.Version}, map[string]bool{}
	candidates := maps.Keys(t.residents.entities)
	if byID {
		candidates = slices.Values(l.selection.Entities)
	}
	for id := range candidates {
		if e := t.residents.entities[id]; e != nil && (byID || t.differsAfter(id, e, l.durable)) {
			known[id] = true
			overlay.SetComponents(id, slices.Clone(t.state.Components(id)))
		}
	}
	return overlay, known
}

// awaits reports whether a load must let some jobs go first, since they unload one of its entities or write to one.
func (t *timeline) awaits(l *load, jobs []job) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c, id := range callsOf(jobs) {
		if c.column == unloaded || !t.loaded(id) {
			if _, chosen := slices.BinarySearchFunc(l.ids, id, ecs.CompareIDs); chosen {
				return true
			}
		}
	}
	return false
}

// deliver loads the entities of a load that has been read. The encoder must be idle or paused.
func (r *Recorder) deliver(l *load) (changes []ecs.Change, err error) {
	defer r.stopOnPanic(&err)
	if err := cmp.Or(r.Err(), l.err); err != nil {
		return nil, err
	}
	t := r.timeline
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range l.ids {
		if e := t.makeResident(id, l.state.Components(id)); !e.loaded {
			for _, c := range t.state.Components(id) {
				changes = append(changes, ecs.Change{Entity: id, Component: c.Name, After: c.Value})
			}
		}
	}
	for i, c := range changes {
		if h := r.tableOf(c.Entity, c.Component); h != nil {
			if err := h.load(c.Entity, c.After); err != nil {
				for _, c := range changes[:i+1] {
					r.refresh(c.Entity, c.Component, "")
				}
				return nil, err
			}
		}
	}
	s := l.selection
	allChildren := s.IsZero() || s.Descendants && !s.WithRefs && len(s.With)+len(s.Where) == 0
	for _, id := range l.ids {
		e := t.residents.entities[id]
		e.loaded, e.allChildren = true, e.allChildren || allChildren || t.state.Components(id) == nil
	}
	return changes, nil
}

// holdSelection makes the entities of a selection resident without loading them, and returns their ids.
func (r *Recorder) holdSelection(ctx context.Context, selection ecs.Selection) ([]string, error) {
	l, err := r.readNow(ctx, selection)
	if err != nil {
		return nil, err
	}
	r.timeline.mu.Lock()
	defer r.timeline.mu.Unlock()
	for _, id := range l.ids {
		r.timeline.makeResident(id, l.state.Components(id))
	}
	return l.ids, nil
}

// fetch reads at least a selection at the head of the log, as written. It waits out an outage, as a
// write does, and starts again at the new head however often a prune or an erase overtakes it.
func (r *Recorder) fetch(ctx context.Context, selection ecs.Selection) (*ecs.State, error) {
	if r.Stats().Durable == noTick {
		return &ecs.State{}, nil
	}
	for start, pauses, limit := time.Now(), retry.Backoff(time.Second), fetchTimeout; ; {
		attempt, cancel := context.WithTimeout(ctx, limit)
		state, err := r.asErased(attempt, func() (*ecs.State, error) {
			return read.Load(attempt, r.store, r.name, ecs.Head(), read.Options{Selection: selection, Schema: r.schema, AsWritten: true})
		})
		if err != nil && attempt.Err() != nil && ctx.Err() == nil {
			err, limit = fmt.Errorf("%w: a read got no answer in %v", eventstore.ErrUnavailable, limit), 4*limit
		}
		cancel()
		if errors.Is(err, eventstore.ErrUnavailable) && (r.cfg.Patience == 0 || time.Since(start) < r.cfg.Patience) {
			r.out.retried(err)
		} else if !errors.Is(err, eventstore.ErrPruned) && !errors.Is(err, read.ErrRestart) {
			return state, err
		}
		if ended := retry.Sleep(ctx, pauses.NextBackOff()); ended != nil {
			return nil, fmt.Errorf("%w; %w", ended, err)
		}
	}
}
