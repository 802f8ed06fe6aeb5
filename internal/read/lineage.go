package read

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// Era is projection.Era, which explains it.
type Era struct {
	From, To          ecs.Tick
	Entities, Sources []string
}

// era is a run of ticks that no step which spawns or renames interrupts.
type era struct {
	from, to     ecs.Tick
	first, last  int // the versions at those ticks
	own, sources map[string]bool
}

// eras divides the history of a world that is not empty. It finds the upgrades by bisection.
func (r *Reader) eras(ctx context.Context) ([]*era, error) {
	var eras []*era
	for from := r.World.First; ; {
		start, err := r.Log.Resolve(ctx, ecs.AtTick(from))
		if err != nil {
			return nil, err
		}
		e := &era{from, r.World.Head, start.Version, r.World.Version, map[string]bool{}, map[string]bool{}}
		if eras = append(eras, e); !r.steps.Reach(e.first, e.last).ChangesIDs() {
			return eras, nil
		}
		e.to, e.last, from = e.from, e.first, r.World.Head
		for from-e.to > 1 {
			middle := e.to + (from-e.to)/2
			at, err := r.Log.Resolve(ctx, ecs.AtTick(middle))
			if err != nil {
				return nil, err
			}
			if r.steps.Reach(e.first, at.Version).ChangesIDs() {
				from = at.Tick
			} else {
				e.to, e.last = middle, at.Version
			}
		}
	}
}

// Lineage is projection.Lineage. Unless it is to be thorough, it searches old ticks for
// entities that were gone by a rename only if an id is not to be found otherwise.
func (r *Reader) Lineage(ctx context.Context, ids []string, thorough bool) ([]Era, error) {
	if r.World.Empty {
		return nil, nil
	}
	if !r.steps.Reach(1, r.World.Version).ChangesIDs() {
		return []Era{{From: r.World.First, To: r.World.Head, Entities: ids}}, nil
	}
	eras, err := r.eras(ctx)
	if err != nil {
		return nil, err
	}
	for _, id := range ids {
		found, err := r.place(ctx, eras, id)
		if thorough = thorough || !found; err != nil {
			return nil, err
		}
	}
	return r.connect(ctx, eras, thorough, true)
}

// place puts an id in the newest era in which it has a value. Failing that, it may
// date from before the history that is kept, or else be an upcast id of old ticks.
func (r *Reader) place(ctx context.Context, eras []*era, id string) (found bool, err error) {
	for _, e := range slices.Backward(eras) {
		if found, err = r.occurs(ctx, e, id); found || err != nil {
			e.own[id] = true
			return found, err
		}
	}
	for version := eras[0].first - 1; version >= 1; version-- {
		renamed, err := r.steps.Renamed(ctx, []string{id}, version, eras[0].first)
		if err == nil && renamed[0] != "" && renamed[0] != id {
			found, err = r.occurs(ctx, eras[0], renamed[0])
		}
		if found || err != nil {
			eras[0].own[renamed[0]] = true
			return found, err
		}
	}
	eras[len(eras)-1].own[id] = true
	return false, nil
}

func (r *Reader) occurs(ctx context.Context, e *era, id string) (bool, error) {
	only := eventstore.Filter{Entities: []string{id}}
	if state, err := r.Log.State(ctx, ecs.AtTick(e.from), only); err != nil || state.Len() > 0 {
		return err == nil, err
	}
	for event, err := range r.Log.History(ctx, e.from, e.to, eventstore.HistoryQuery{Filter: only}) {
		if err != nil || event.Data != "" {
			return err == nil, err
		}
	}
	return false, nil
}

// link says that an entity of one era comes from one of the era before.
type link struct {
	older, newer string
	spawned      bool
}

// connect carries the ids back to the first era and then, if asked, forward to the last.
func (r *Reader) connect(ctx context.Context, eras []*era, thorough, forward bool) ([]Era, error) {
	for i := len(eras) - 1; i > 0; i-- {
		older, newer := eras[i-1], eras[i]
		links, err := r.links(ctx, older, newer, slices.Concat(listOf(newer.own), listOf(newer.sources)), true, thorough)
		if err != nil {
			return nil, err
		}
		for _, l := range links {
			if newer.own[l.newer] && !l.spawned {
				older.own[l.older] = true
			} else if newer.own[l.newer] || newer.sources[l.newer] {
				older.sources[l.older] = true
			}
		}
	}
	found := make([]Era, len(eras))
	for i, e := range eras {
		if forward && i > 0 {
			links, err := r.links(ctx, eras[i-1], e, listOf(eras[i-1].own), false, false)
			if err != nil {
				return nil, err
			}
			for _, l := range links {
				if eras[i-1].own[l.older] {
					e.own[l.newer] = true
				}
			}
		}
		maps.DeleteFunc(e.sources, func(id string, _ bool) bool { return e.own[id] })
		found[i] = Era{e.from, e.to, listOf(e.own), listOf(e.sources)}
	}
	return found, nil
}

// links returns at least the links of some ids of the older era or, going backward, of the newer.
func (r *Reader) links(ctx context.Context, older, newer *era, ids []string, backward, thorough bool) (links []link, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	reach, state, everyone := r.steps.Reach(older.last, newer.first), &ecs.State{}, map[string]bool{}
	if reach.Spawns || backward {
		filter := eventstore.Filter{Entities: append([]string{""}, ids...)}
		if backward || reach.World {
			filter.Entities = reach.SourceIDs(ids)
		}
		if state, err = r.Log.State(ctx, ecs.AtTick(older.to), filter); err != nil {
			return nil, err
		}
	}
	if backward && thorough && reach.Renames {
		if everyone, err = r.everRemoved(ctx, older); err != nil {
			return nil, err
		}
	}
	ids = slices.Concat(ids, state.IDs(), listOf(everyone))
	renamed, err := r.steps.Renamed(ctx, ids, older.last, newer.first)
	if err != nil {
		return nil, err
	}
	for i, id := range ids {
		// Going backward, the given ids are only guesses at older ones, which hold if they did not change.
		if known := everyone[id] || state.Components(id) != nil; renamed[i] != "" && (known || !backward || renamed[i] == id) {
			links = append(links, link{id, renamed[i], false})
		}
	}
	if !reach.Spawns {
		return links, nil
	}
	trace, err := r.steps.Trace(ctx, state, newer.first)
	itself := make(map[link]bool, len(links))
	for _, l := range links {
		itself[l] = true
	}
	links = slices.DeleteFunc(links, func(l link) bool { return backward && state.Components(l.older) == nil && trace.Origins[l.newer] != "" })
	for id, origin := range trace.Origins {
		if !itself[link{origin, id, false}] {
			links = append(links, link{origin, id, true})
		}
	}
	return links, err
}

// everRemoved returns each entity that has lost a component by the end of an era, by the id that it would have then.
func (r *Reader) everRemoved(ctx context.Context, e *era) (map[string]bool, error) {
	byVersion, all := map[int]map[string]bool{}, map[string]bool{}
	for event, err := range r.Log.History(ctx, r.World.First, e.to, eventstore.HistoryQuery{}) {
		if err != nil {
			return nil, err
		}
		if byVersion[event.Version] == nil {
			byVersion[event.Version] = map[string]bool{}
		}
		if ids := byVersion[event.Version]; event.Data == "" && event.Entity != "" && !ids[event.Entity] {
			ids[strings.Clone(event.Entity)] = true
		}
	}
	for version, ids := range byVersion {
		renamed, err := r.steps.Renamed(ctx, listOf(ids), version, e.last)
		if err != nil {
			return nil, err
		}
		for _, id := range renamed {
			all[id] = true
		}
	}
	return all, nil
}

func listOf(set map[string]bool) []string { return slices.SortedFunc(maps.Keys(set), ecs.CompareIDs) }

// withFormerIDs extends entities of the head's version with the ids that they have had since version oldest.
func (r *Reader) withFormerIDs(ctx context.Context, entities selector.Set, oldest int) (selector.Set, error) {
	if entities.Len() == 0 || !r.steps.Reach(oldest, r.World.Version).ChangesIDs() {
		return entities, nil
	}
	eras, err := r.eras(ctx)
	if err != nil {
		return entities, err
	}
	eras = slices.DeleteFunc(eras, func(e *era) bool { return e.last < oldest })
	for _, id := range entities.IDs() {
		eras[len(eras)-1].own[id] = true
	}
	found, err := r.connect(ctx, eras, true, false)
	for _, e := range found {
		entities = entities.Union(selector.SetOf(slices.Concat(e.Entities, e.Sources)...))
	}
	return entities, err
}
