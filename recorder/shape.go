package recorder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/shape"
	"github.com/worldstore/worldstore/internal/private"
)

// ErrShapeChanged reports, under [Config.StrictShapes], that a build's types are not those that its version was saved with.
var ErrShapeChanged = errors.New("a migration is missing")

// storeShapesTimeout bounds how long Close can wait for the shapes to be stored.
const storeShapesTimeout = 5 * time.Second

// shapes notices a forgotten migration. Track compares each type with the one that is stored for the
// version. Only a commit shows that tracking is complete, and so which components have no handle.
// A stored shape is never replaced, so a warning comes again until the version is raised.
type shapes struct {
	stored    map[int]shapeSet // by version; nil if the world is not checked
	tracked   map[tableName]shape.Shape
	appeared  []tableName             // tracked, with no stored shape; and with no value, if this version has no shapes yet
	samples   map[tableName]ecs.Event // a value of each name in the state; taken when the first name appears
	unchecked bool                    // something has been tracked since the last commit
	storing   <-chan struct{}         // closed once the latest are stored, or cannot be
}

// shapeSet has the shapes of "component" and of "resource", each by name.
type shapeSet map[string]map[string]shape.Shape

func (id tableName) kind() string {
	if id.resource {
		return "resource"
	}
	return "component"
}

func (set shapeSet) add(id tableName, s shape.Shape) {
	if set[id.kind()] == nil {
		set[id.kind()] = map[string]shape.Shape{}
	}
	set[id.kind()][id.name] = s
}

// loadShapes reads the stored shapes, unless the caller is a tool, which has no types of its own.
func (r *Recorder) loadShapes(ctx context.Context) error {
	if r.cfg.UseStoredSchema && r.cfg.Schema == nil {
		return nil
	}
	r.shapes.stored, r.shapes.tracked = map[int]shapeSet{}, map[tableName]shape.Shape{}
	if r.head.tick == noTick {
		return nil
	}
	documents, err := private.LogOf(r.Log()).Shapes(ctx)
	for version, document := range documents {
		var set shapeSet
		err = errors.Join(err, json.Unmarshal([]byte(document), &set))
		r.shapes.stored[version] = set
	}
	if err == nil {
		return nil
	}
	if r.shapes.stored = nil; r.cfg.StrictShapes {
		return fmt.Errorf("read the shapes of world %q: %w", r.name, err)
	}
	r.cfg.Logger.Warn("could not read the stored shapes, so a forgotten migration would go unnoticed", "error", err)
	return nil
}

// latest returns the shapes of the newest version, up to the given one, that has any.
func (s *shapes) latest(version int) shapeSet {
	for ; version > 0; version-- {
		if set := s.stored[version]; set != nil {
			return set
		}
	}
	return nil
}

// checkShape is for a type that is about to be tracked. If that succeeds, call tracked, and say whether the world has values.
func (r *Recorder) checkShape(id tableName, t reflect.Type) (tracked func(hasValues bool), err error) {
	s := &r.shapes
	if s.stored == nil {
		return func(bool) {}, nil
	}
	now, unsaved := shape.Of(t)
	if len(unsaved) > 0 && !r.cfg.AllowUnexported {
		r.warnOfShape(fmt.Sprintf("%s %q has unexported fields, which are not saved: %s; export them, or say that this is meant "+
			"with the tag `json:\"-\"` or Config.AllowUnexported", id.kind(), id.name, strings.Join(unsaved, ", ")))
	}
	if was := s.stored[r.head.version][id.kind()][id.name]; was != nil {
		if change, changed := shape.Compare(id.kind(), id.name, was, now); changed {
			err = r.reportShapes(r.cfg.StrictShapes, change)
		}
	}
	return func(hasValues bool) {
		s.tracked[id], s.unchecked = now, true
		if hasValues && s.stored[r.head.version] == nil || s.latest(r.head.version)[id.kind()][id.name] != nil {
			return
		}
		if s.appeared = append(s.appeared, id); s.samples == nil {
			s.samples = samplesOf(r.timeline.state)
		}
	}, err
}

func samplesOf(state *ecs.State) map[tableName]ecs.Event {
	samples := map[tableName]ecs.Event{}
	for id, components := range state.All() {
		for _, c := range components {
			if name := tableNameOf(id, c.Name); samples[name].Data == "" {
				samples[name] = ecs.Event{Entity: id, Data: c.Value}
			}
		}
	}
	return samples
}

func (r *Recorder) reportShapes(refuse bool, changes ...shape.Change) (err error) {
	for _, change := range changes {
		if refuse {
			err = errors.Join(err, invalid("%w: %s", ErrShapeChanged, change.Advice(r.head.version)))
		} else {
			r.warnOfShape(change.Advice(r.head.version))
		}
	}
	return err
}

// warnOfShape is heard even by a game that has set no logger, since its saves are being damaged.
func (r *Recorder) warnOfShape(message string) {
	if r.cfg.noLogger {
		slog.Warn(message, "world", r.name)
	} else {
		r.cfg.Logger.Warn(message)
	}
}

// checkHandles runs before a commit. It reports the components that seem to have been
// renamed, and has the new shapes stored once the tick is durable.
func (r *Recorder) checkHandles(tick ecs.Tick) error {
	s, version := &r.shapes, r.head.version
	if !s.unchecked {
		return nil
	}
	// With no stored shapes, a component without a handle may never have had one, so that is only a guess.
	renames := r.likelyRenames()
	if err := r.reportShapes(r.cfg.StrictShapes && s.latest(version) != nil, renames...); err != nil {
		return err
	}
	set, grown := shapeSet{}, false
	for kind, byName := range s.stored[version] {
		set[kind] = maps.Clone(byName)
	}
	for id, now := range s.tracked {
		if len(renames) > 0 && s.stored[version] != nil && slices.Contains(s.appeared, id) {
			delete(s.tracked, id) // so that it is new to the next start too
		} else if set[id.kind()][id.name] == nil {
			set.add(id, now)
			grown = true
		}
	}
	if s.unchecked, s.appeared = false, nil; grown {
		s.stored[version] = set
		r.storeShapes(version, set, tick)
	}
	return nil
}

func (r *Recorder) likelyRenames() (changes []shape.Change) {
	s, version := &r.shapes, r.head.version
	known, lost, appeared := s.latest(version), shapeSet{}, shapeSet{}
	for _, id := range s.appeared {
		appeared.add(id, s.tracked[id])
	}
	for id, sample := range s.samples {
		fits := func(other tableName) bool {
			return other.resource == id.resource && r.tracked[other].accepts(sample.Entity, sample.Data) == nil
		}
		if r.tracked[id] != nil {
			continue
		} else if was := known[id.kind()][id.name]; was != nil {
			lost.add(id, was)
		} else if i := slices.IndexFunc(s.appeared, fits); known == nil && i >= 0 && sample.Data != "{}" {
			lost.add(id, s.tracked[s.appeared[i]])
		}
	}
	if r.cfg.Partial { // which has not seen the values
		for name, was := range s.stored[version]["component"] {
			if id := (tableName{name: name}); r.tracked[id] == nil {
				lost.add(id, was)
			}
		}
	}
	for _, kind := range []string{"component", "resource"} {
		changes = append(changes, shape.Renamed(kind, lost[kind], appeared[kind])...)
	}
	return changes
}

// storeShapes works in the background, since a commit never waits for the database. A failure only leaves it to the next start.
func (r *Recorder) storeShapes(version int, set shapeSet, tick ecs.Tick) {
	r.shapes.storing = r.goAfter(r.shapes.storing, func() {
		r.out.mu.Lock()
		err := r.out.await(r.background, func() bool { return r.out.stats.Durable >= tick })
		if r.out.mu.Unlock(); err != nil {
			return // this build has written nothing with them
		}
		ctx, cancel := context.WithTimeout(r.background, storeShapesTimeout)
		defer cancel()
		if err := panics.Catch(func() error {
			document, err := ecs.Encode(set)
			return errors.Join(err, private.LogOf(r.Log()).SetShapes(ctx, version, document))
		}); err != nil {
			r.cfg.Logger.Warn("could not store the shapes of the tracked types", "error", err)
		}
	})
}

// awaitShapes is for Close, once the outbox has stopped.
func (r *Recorder) awaitShapes(ctx context.Context) {
	if r.shapes.storing != nil {
		select {
		case <-r.shapes.storing:
		case <-ctx.Done():
		}
	}
}
