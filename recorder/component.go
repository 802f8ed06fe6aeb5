package recorder

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// Component records one component of the game's entities, and holds its latest
// values. Values are copied on the way in and on the way out, so the game may go
// on changing its slices and maps in place.
//
// A call that returns an error has recorded nothing for the value in question,
// and the recorder goes on. Bytes of a string that are not UTF-8 are stored as
// U+FFFD; in an id or an actor they are an error.
//
// In a recorder that is [Config.Partial], the handle holds the loaded entities. One
// that is stored but not loaded can still be set, removed from or despawned, and
// keeps its other components. A value given to it stays in the handle until
// [Recorder.Unload], or until Sync leaves it out, which then records no removal.
type Component[K Key, T any] struct{ table *table[K, T] }

// Track returns the handle for a component, filled with what the world holds in
// this build's version. T is encoded by [ecs.Encode].
//
// It fails if T is something that JSON cannot hold or has no exported fields, if
// the name is tracked already, if a stored id is no K, or if a stored value has a
// field that T lacks, since the next save would drop it.
//
// A marshaler is called on the game's goroutine, by the call that gives the value,
// and must depend on nothing but that value. A T that holds an interface, itself,
// or a marshaler with pointers inside is encoded each time to see if it changed.
func Track[K Key, T any](rec *Recorder, name string) (*Component[K, T], error) {
	return TrackWith[K, T](rec, name, OnChange())
}

// TrackWith is [Track] with a choice of which changes are stored.
func TrackWith[K Key, T any](rec *Recorder, name string, capture Capture) (*Component[K, T], error) {
	t, err := newTable[K, T](rec, tableName{name: name}, capture)
	if err != nil {
		return nil, fmt.Errorf("track component %q: %w", name, err)
	}
	return &Component[K, T]{t}, nil
}

// Set records an entity's value, unless it has that value already. A value that
// encodes to null is an error.
func (c *Component[K, T]) Set(id K, value T) error { return c.table.set(id, value, "") }

// SetBy is [Component.Set] that names who caused the change.
func (c *Component[K, T]) SetBy(id K, value T, actor string) error {
	return c.table.set(id, value, actor)
}

// Remove records that an entity no longer has the component, if it had.
func (c *Component[K, T]) Remove(id K) error { return c.table.remove(id, "") }

// RemoveBy is [Component.Remove] that names who caused the change.
func (c *Component[K, T]) RemoveBy(id K, actor string) error { return c.table.remove(id, actor) }

// Sync takes every value that the component now has, and records those that
// changed and the removal of those that are missing. Other components are left
// alone. It is fastest when the order is much the same from tick to tick. It goes
// on past a bad value and returns the first error. The sequence may use an [IDs]
// and [Recorder.NewID], but nothing else of the recorder.
func (c *Component[K, T]) Sync(values iter.Seq2[K, T]) error {
	return c.table.sync(values, nil)
}

// SyncBy is [Component.Sync] that asks who caused each change and each removal.
// The answer "" names no one.
func (c *Component[K, T]) SyncBy(values iter.Seq2[K, T], actor func(id K) string) error {
	return c.table.sync(values, actor)
}

// Get returns an entity's latest value, committed or not, and whether it has one.
func (c *Component[K, T]) Get(id K) (T, bool) { return c.table.get(id) }

// Len returns the number of entities that have the component.
func (c *Component[K, T]) Len() int {
	c.table.rec.runQueuedSets()
	return c.table.len()
}

// All yields the latest values in the order of [ecs.CompareIDs], which is the
// same in every run. The loop may use the handle.
func (c *Component[K, T]) All() iter.Seq2[K, T] {
	return func(yield func(K, T) bool) {
		t := c.table
		t.rec.runQueuedSets()
		ids := make([]string, 0, t.len())
		for i := range t.slots {
			if s := &t.slots[i]; s.state != vacant {
				ids = append(ids, formatKey(s.key))
			}
		}
		slices.SortFunc(ids, ecs.CompareIDs)
		for _, id := range ids {
			key, _ := parseKey[K](id)
			if v, ok := t.get(key); ok && !yield(key, v) {
				return
			}
		}
	}
}

// Changed yields the entities whose value of this component is among changes, as
// a rollback or a restore returns them. [Component.Get] gives the value that each
// should now have, or reports that it should have none.
func (c *Component[K, T]) Changed(changes []ecs.Change) iter.Seq[K] {
	return func(yield func(K) bool) {
		for _, change := range changes {
			if tableNameOf(change.Entity, change.Component) != c.table.id {
				continue
			}
			if key, ok := parseKey[K](change.Entity); ok && !yield(key) {
				return
			}
		}
	}
}

// Despawn records the removal of every component of an entity, those that this
// build does not track included. If the id is used again, even in the same tick,
// it is a new entity.
func Despawn[K Key](rec *Recorder, id K) error { return DespawnBy(rec, id, "") }

// DespawnBy is [Despawn] that names who did it.
func DespawnBy[K Key](rec *Recorder, id K, actor string) error {
	entity := formatKey(id)
	if err := cmp.Or(ecs.CheckName(entity), checkActor(actor)); err != nil {
		return fmt.Errorf("despawn entity %q: %w", entity, err)
	}
	rec.dropEntity(despawned, entity, actor)
	return nil
}

// dropEntity takes an entity out of every table, as despawned or unloaded.
func (r *Recorder) dropEntity(how int32, entity, actor string) {
	r.runQueuedSets()
	d := r.draft
	d.add(call{column: how, row: int32(d.keep(entity)), actor: d.keep(actor)}, 0)
	for _, h := range r.tables {
		_ = h.load(entity, "") // only a value can be refused
	}
}

// Resource records one value of the world itself, as [Component] does for entities.
type Resource[T any] struct{ table *table[string, T] }

// TrackResource returns the handle for a resource. It fails as [Track] does.
func TrackResource[T any](rec *Recorder, name string) (*Resource[T], error) {
	return TrackResourceWith[T](rec, name, OnChange())
}

// TrackResourceWith is [TrackResource] with a choice of which changes are stored.
func TrackResourceWith[T any](rec *Recorder, name string, capture Capture) (*Resource[T], error) {
	t, err := newTable[string, T](rec, tableName{name: name, resource: true}, capture)
	if err != nil {
		return nil, fmt.Errorf("track resource %q: %w", name, err)
	}
	return &Resource[T]{t}, nil
}

// Set records the value, unless the resource has it already.
func (r *Resource[T]) Set(value T) error { return r.table.set("", value, "") }

// SetBy is [Resource.Set] that names who caused the change.
func (r *Resource[T]) SetBy(value T, actor string) error { return r.table.set("", value, actor) }

// Remove records that the world no longer has the resource, if it had.
func (r *Resource[T]) Remove() error { return r.table.remove("", "") }

// RemoveBy is [Resource.Remove] that names who caused the change.
func (r *Resource[T]) RemoveBy(actor string) error { return r.table.remove("", actor) }

// Get returns the latest value, committed or not, and whether there is one.
func (r *Resource[T]) Get() (T, bool) { return r.table.get("") }
