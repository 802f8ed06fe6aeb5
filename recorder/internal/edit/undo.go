package edit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unique"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/suggest"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// Skip is recorder.Skip, which explains it.
type Skip struct {
	Entity, Component, Actor string
	Tick                     ecs.Tick
}

// write is one event on a value. It keeps only a hash of the data, which may be large.
type write struct {
	tick   ecs.Tick
	actor  unique.Handle[string]
	hash   uint64
	chosen bool     // to be undone, if nothing stands in the way
	under  int      // the write that it replaced
	since  ecs.Tick // tick, or that of the restore which brought it back
}

// writes is the history of one value. The first stands for the value at the tick
// to return to. A restore adds a copy of the write that it returned to, so
// following under from the last skips whatever has been undone already.
type writes []write

// broughtBack returns the write that an earlier restore, which set a value with that hash, returned to.
func (all writes) broughtBack(earlier restoreRequest, hash uint64) (found write, ok bool) {
	i := len(all) - 1
	if len(earlier.By) == 0 {
		for i > 0 && all[i].since > earlier.Tick {
			i--
		}
		return all[i], all[i].hash == hash
	}
	for i > 0 && all[i].tick > earlier.Tick && slices.Contains(earlier.By, all[i].actor.Value()) {
		// Keeping ticks whole may have stopped it part of the way down.
		if i = all[i].under; all[i].hash == hash || !earlier.WholeTicks {
			found, ok = all[i], all[i].hash == hash
		}
	}
	return found, ok
}

// stack is the writes of a value that still count, newest first, and how many of them are to be undone.
type stack struct {
	key    delta.Key
	writes writes
	undone int
}

// undo plans to take back what the request's actors did. It returns the values that they replaced.
func (h Head) undo(ctx context.Context, request restoreRequest, chosen ecs.Selection, sel *selector.Selector, plan *Plan) (*ecs.State, error) {
	touched, err := h.touched(ctx, request, plan)
	if err != nil {
		return nil, err
	}
	past, err := h.bothEnds(ctx, request.Tick, chosen, sel, selector.SetOf(append(touched.IDs(), request.Entities...)...))
	if err != nil {
		return nil, err
	}
	matchedThen, errThen := sel.Match(ctx, past)
	matchedNow, errNow := sel.Match(ctx, h.State)
	histories, err := h.histories(ctx, request, past, touched)
	if err = cmp.Or(errThen, errNow, err); err != nil {
		return nil, err
	}
	selected := func(k delta.Key) bool {
		return (k.Entity == "" || matchedThen.Has(k.Entity) || matchedNow.Has(k.Entity)) && sel.Keeps(k.Entity, k.Component)
	}

	var stacks []*stack
	for _, key := range slices.SortedFunc(maps.Keys(histories), delta.Key.Compare) {
		all, s := histories[key], &stack{key: key}
		for i := len(all) - 1; i >= 0; i = all[i].under {
			s.writes = append(s.writes, all[i])
		}
		for selected(key) && s.writes[s.undone].chosen {
			s.undone++
		}
		stacks = append(stacks, s)
	}
	plan.Warnings = append(plan.Warnings, partialTicks(stacks, request.WholeTicks)...)
	for _, s := range stacks {
		if top := s.writes[0]; s.undone == 0 && selected(s.key) && slices.ContainsFunc(s.writes, func(w write) bool { return w.chosen }) {
			plan.Skipped = append(plan.Skipped, Skip{s.key.Entity, s.key.Component, top.actor.Value(), top.tick})
		}
	}
	plan.Changes, err = h.changesFor(ctx, stacks, past, touched)
	return past, err
}

// touched returns a state with a placeholder for each value that the actors changed, and warns of those who changed none.
func (h Head) touched(ctx context.Context, request restoreRequest, plan *Plan) (*ecs.State, error) {
	touched, until, others := &ecs.State{}, *cmp.Or(request.Until, &h.Tick), map[string]bool{}
	for _, actor := range request.By {
		found := false
		err := h.eachEvent(ctx, request.Tick, until, eventstore.HistoryQuery{Actor: actor}, func(_ ecs.Tick, e ecs.Event) error {
			if e.Actor == actor {
				touched.Set(e.Entity, e.Component, "0")
				found = true
			}
			return nil
		})
		if err == nil && !found && len(others) == 0 {
			err = h.eachEvent(ctx, request.Tick, until, eventstore.HistoryQuery{}, func(_ ecs.Tick, e ecs.Event) error {
				others[e.Actor] = true
				return nil
			})
		}
		if err != nil {
			return nil, err
		}
		if !found {
			plan.Warnings = append(plan.Warnings, Warning{Kind: Unmatched, Actor: actor, Message: fmt.Sprintf(
				"actor %q changed nothing after tick %d, up to tick %d%s", actor, request.Tick, until, suggest.Hint(actor, maps.Keys(others)))})
		}
	}
	return touched, nil
}

// histories follows everyone's events on the touched values, starting from past.
func (h Head) histories(ctx context.Context, request restoreRequest, past, touched *ecs.State) (map[delta.Key]writes, error) {
	histories, until := map[delta.Key]writes{}, *cmp.Or(request.Until, &h.Tick)
	var restore struct{ Restore *restoreRequest } // the meta of the last restore seen
	restoreTick, restoreActor := ecs.Tick(-1), Actor(ecs.KindRestore)
	return histories, h.eachEvent(ctx, request.Tick, h.Tick, queryFor(touched), func(tick ecs.Tick, e ecs.Event) error {
		if touched.Value(e.Entity, e.Component) == "" {
			return nil
		}
		all := histories[delta.KeyOf(e)]
		if all == nil {
			all = writes{{tick: request.Tick, actor: unique.Make(""), hash: hashOf(past.Value(e.Entity, e.Component)), under: -1}}
		}
		w := write{tick, unique.Make(e.Actor), hashOf(e.Data), tick <= until && slices.Contains(request.By, e.Actor), len(all) - 1, tick}
		if e.Actor == restoreActor && !w.chosen {
			if tick != restoreTick {
				header, err := h.Log.Resolve(ctx, ecs.AtTick(tick))
				if err != nil {
					return err
				}
				// An imported restore may have any meta. It then counts as a change like any other.
				if restoreTick, restore.Restore = tick, nil; json.Unmarshal([]byte(header.Meta), &restore) != nil {
					restore.Restore = nil
				}
			}
			if restore.Restore != nil {
				if old, ok := all.broughtBack(*restore.Restore, w.hash); ok {
					w, w.since = old, tick
				}
			}
		}
		histories[delta.KeyOf(e)] = append(all, w)
		return nil
	})
}

// partialTicks warns of the ticks in which some chosen writes are undone and
// others stay. With whole, it lets all of them stay instead. That covers the
// writes under them too, so it goes from the newest tick to the oldest.
func partialTicks(stacks []*stack, whole bool) (warnings []Warning) {
	type place struct {
		*stack
		depth int
	}
	stays := func(p place) bool { return p.depth >= p.undone }
	byTick := map[ecs.Tick][]place{}
	for _, s := range stacks {
		for depth, w := range s.writes {
			if w.chosen {
				byTick[w.tick] = append(byTick[w.tick], place{s, depth})
			}
		}
	}
	const shown = 20
	count := 0
	for _, tick := range slices.Backward(slices.Sorted(maps.Keys(byTick))) {
		places := byTick[tick]
		staying, going := slices.IndexFunc(places, stays), slices.IndexFunc(places, func(p place) bool { return !stays(p) })
		if staying < 0 || going < 0 {
			continue
		}
		format := "tick %d is undone only in part: %s is taken back, but what %q did to %s stays; --whole-ticks leaves such ticks alone"
		if whole {
			format = "tick %d is left whole: %s is not taken back, because what %q did to %s has to stay"
			for _, p := range places {
				p.undone = min(p.undone, p.depth)
			}
		}
		if count++; count <= shown {
			kept, other := places[staying].key, places[going].key
			w := Warning{Kind: PartialTick, Entity: kept.Entity, Component: kept.Component, Tick: tick, Actor: places[staying].writes[places[staying].depth].actor.Value()}
			w.Message = fmt.Sprintf(format, tick, Describe(other.Entity, other.Component), w.Actor, Describe(kept.Entity, kept.Component))
			warnings = append(warnings, w)
		}
	}
	if count > shown {
		warnings = append(warnings, Warning{Kind: PartialTick, Message: fmt.Sprintf("the same holds for %d earlier ticks", count-shown)})
	}
	return warnings
}

// changesFor finds the value under the undone writes of each stack: in past, or else in the log.
func (h Head) changesFor(ctx context.Context, stacks []*stack, past, touched *ecs.State) ([]ecs.Change, error) {
	var changes delta.Delta
	wanted, first, last := map[delta.Key]uint64{}, h.Tick, past.Tick
	for _, s := range stacks {
		switch key, origin := s.key, s.writes[s.undone]; {
		case s.undone == 0:
		case origin.under < 0:
			changes.Add(ecs.Event{Entity: key.Entity, Component: key.Component, Data: past.Value(key.Entity, key.Component)}, h.State.Value(key.Entity, key.Component))
		default:
			wanted[key], first, last = origin.hash, min(first, origin.tick), max(last, origin.tick)
		}
	}
	if len(wanted) == 0 {
		return changes.Changes(), nil
	}
	err := h.eachEvent(ctx, max(first-1, past.Tick), last, queryFor(touched), func(_ ecs.Tick, e ecs.Event) error {
		if hash, ok := wanted[delta.KeyOf(e)]; ok && hash == hashOf(e.Data) {
			changes.Add(e, h.State.Value(e.Entity, e.Component))
			delete(wanted, delta.KeyOf(e))
		}
		return nil
	})
	return changes.Changes(), err
}

func hashOf(v ecs.Value) uint64 { return xxh3.HashString(string(v)) }

func queryFor(touched *ecs.State) eventstore.HistoryQuery {
	entities := []string{}
	for id := range touched.All() {
		entities = append(entities, id)
	}
	return eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: entities}}
}

// eachEvent visits the stored events that the query finds after one tick and up
// to another, and at the head every change that is not stored yet.
func (h Head) eachEvent(ctx context.Context, after, to ecs.Tick, query eventstore.HistoryQuery, visit func(ecs.Tick, ecs.Event) error) (err error) {
	// Starting a tick early makes a prune up to the next commit, which erases its actors, an error.
	for event, err := range h.Log.History(ctx, after, min(to, h.Tick), query) {
		if err == nil && event.Tick > after {
			err = visit(event.Tick, event.Event)
		}
		if err != nil {
			return err
		}
	}
	for i := 0; i < len(h.Unstored) && to >= h.Tick && err == nil; i++ {
		err = visit(h.Tick, h.Unstored[i])
	}
	return err
}
