package recorder

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/worldstore/worldstore/ecs"
)

// maxIDDigits is the longest decimal id that counts towards the high-water mark.
// Longer ones are taken for an engine's own handles or hashes, which counting never reaches.
const maxIDDigits = 15

// Ref is the stable id of an entity. It serves as the key of a component and as
// the type of a field that points at an entity, where it is stored as a string.
// The zero Ref points at nothing.
type Ref string

// UnmarshalJSON reads an id written as a string or as an integer.
func (ref *Ref) UnmarshalJSON(text []byte) error {
	if digits := bytes.TrimPrefix(text, []byte("-")); len(digits) > 0 && len(bytes.Trim(digits, "0123456789")) == 0 {
		*ref = Ref(text)
		return nil
	}
	id, err := ecs.Decode[string](ecs.Value(text))
	*ref = Ref(id)
	return err
}

// NewID returns an id that the world has never used, even in ticks that were
// restored away or pruned: the next decimal number, after any [Config.IDPrefix]. The count is stored with
// each tick, so a [Replay] or a rollback is given the same ids again.
func (r *Recorder) NewID() Ref {
	r.runQueuedSets()
	for {
		r.head.lastID++
		id := strconv.FormatInt(r.head.lastID, 10)
		counted := len(id) <= maxIDDigits
		if id = r.cfg.IDPrefix + id; counted || !r.inUse(id) {
			r.noteNewID(id)
			return Ref(id)
		}
	}
}

// inUse reports whether an entity exists. Only a world whose own ids have pushed
// the count past what the mark covers has to ask.
func (r *Recorder) inUse(id string) bool {
	t := r.timeline
	return r.drain(r.background) == nil && t.hold(r.background, slices.Values([]string{id})) == nil && t.state.Components(id) != nil
}

// noteNewID spares a partial recorder looking for an entity in the log.
func (r *Recorder) noteNewID(id string) {
	if d := r.draft; r.cfg.Partial {
		d.add(call{column: newID, row: int32(d.keep(id))}, 0)
	}
}

func checkIDPrefix(prefix string) error {
	if err := ecs.CheckName(prefix + strconv.FormatInt(math.MaxInt64, 10)); err != nil {
		return fmt.Errorf("Config.IDPrefix: %w", err)
	}
	if strings.TrimRight(prefix, "0123456789") != prefix {
		return invalid("Config.IDPrefix %q ends in a digit, so its ids could be another prefix's; add a separator such as a colon", prefix)
	}
	return nil
}

// passPrefixedIDs raises the mark past stored ids that have the prefix. The store counts only
// plain numbers, so an import may have left it behind. A partial recorder looks no further than a long gap.
func (r *Recorder) passPrefixedIDs(ctx context.Context) (err error) {
	for state, mark := r.timeline.state, int64(-1); r.cfg.IDPrefix != "" && mark < r.head.lastID; {
		if mark = r.head.lastID; r.cfg.Partial {
			next := make([]string, 256)
			for i := range next {
				next[i] = r.cfg.IDPrefix + strconv.FormatInt(mark+1+int64(i), 10)
			}
			if state, err = r.timeline.residents.fetch(ctx, ecs.Selection{Entities: next}); err != nil {
				return err
			}
		}
		for id := range state.All() {
			r.noteID(id)
		}
	}
	r.reservedIDs = r.head.lastID
	return nil
}

// ReserveIDs keeps [Recorder.NewID] from returning last or any lower number. It
// is stored with the next commit.
func (r *Recorder) ReserveIDs(last int64) {
	last = min(last, math.MaxInt64/2) // counting on must not overflow
	r.reservedIDs = max(r.reservedIDs, last)
	r.head.lastID = max(r.head.lastID, last)
}

// noteID raises the high-water mark to an id that the caller chose. It
// reports whether that was a plain number past the mark, which the log cannot have.
func (r *Recorder) noteID(id string) (unused bool) {
	number := strings.TrimPrefix(id, r.cfg.IDPrefix)
	if number == "" || len(number) > maxIDDigits || number[0] < '1' || number[0] > '9' {
		return false
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil || n <= r.head.lastID {
		return false
	}
	r.head.lastID = n
	return number == id
}

// IDs maps an engine's handles to stable ids and back, for engines whose handles
// are recycled or do not survive a restart. The map lives in memory: a game that
// resumes spawns each stored entity and calls [IDs.Bind].
type IDs[H comparable] struct {
	rec     *Recorder
	refs    map[H]Ref
	handles map[Ref]H
}

// NewIDs returns an empty map whose new ids come from rec.
func NewIDs[H comparable](rec *Recorder) *IDs[H] {
	return &IDs[H]{rec: rec, refs: map[H]Ref{}, handles: map[Ref]H{}}
}

// Assign returns the id of a handle, giving it a new one if it has none. Call it
// for live entities only, and [IDs.Lookup] for a handle that may be dead.
func (m *IDs[H]) Assign(handle H) Ref {
	ref, ok := m.refs[handle]
	if !ok {
		ref = m.rec.NewID()
		m.Bind(handle, ref)
	}
	return ref
}

// Bind ties a handle to an existing id, replacing any earlier tie of either.
// The zero Ref only unties the handle.
func (m *IDs[H]) Bind(handle H, ref Ref) {
	m.Release(handle)
	if ref == "" {
		return
	}
	if old, ok := m.handles[ref]; ok {
		delete(m.refs, old)
	}
	m.refs[handle], m.handles[ref] = ref, handle
	m.rec.noteID(string(ref))
}

// Lookup returns the id of a handle, or the zero Ref if it has none.
func (m *IDs[H]) Lookup(handle H) Ref { return m.refs[handle] }

// Handle returns the handle tied to an id. It reports false for an entity that
// is gone, however the engine has reused its handle.
func (m *IDs[H]) Handle(ref Ref) (H, bool) {
	handle, ok := m.handles[ref]
	return handle, ok
}

// Len returns the number of handles that have an id.
func (m *IDs[H]) Len() int { return len(m.refs) }

// Release unties a handle and records nothing. It is for an entity that a
// rollback or a restore has removed already.
func (m *IDs[H]) Release(handle H) {
	if ref, ok := m.refs[handle]; ok {
		delete(m.refs, handle)
		delete(m.handles, ref)
	}
}

// Despawn records that a handle's entity is gone, and unties the handle. Call it
// before the engine can reuse the handle. One with no id is ignored.
func (m *IDs[H]) Despawn(handle H) error { return m.DespawnBy(handle, "") }

// DespawnBy is [IDs.Despawn] that names who did it.
func (m *IDs[H]) DespawnBy(handle H, actor string) error {
	ref, ok := m.refs[handle]
	if !ok {
		return nil
	}
	// Even if the call is refused, the handle must not pass its id on to another entity.
	m.Release(handle)
	return DespawnBy(m.rec, ref, actor)
}

// Sweep despawns every entity whose handle is no longer alive. It suits engines
// that announce no despawns, provided that a dead handle never equals a live one.
func (m *IDs[H]) Sweep(alive func(H) bool) error {
	var dead []string
	for handle, ref := range m.refs {
		if !alive(handle) {
			dead = append(dead, string(ref))
		}
	}
	slices.SortFunc(dead, ecs.CompareIDs)
	for _, id := range dead {
		if err := m.Despawn(m.handles[Ref(id)]); err != nil {
			return fmt.Errorf("sweep: %w", err)
		}
	}
	return nil
}
