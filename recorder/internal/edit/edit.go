// Package edit plans restores, merges and upgrades. A plan is a function of the
// head's state and of the past: nothing here writes or knows of a running game,
// so a dry run and the real thing cannot differ.
package edit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/upcast"
)

// Head is a world as an edit finds it.
type Head struct {
	Log      *eventstore.Log
	Schema   *upcast.Schema
	State    *ecs.State // only read
	Tick     ecs.Tick
	LastID   int64
	IDPrefix string
	Unstored []ecs.Event      // changes that State has and Log does not
	Crossing private.Crossing // the transfers among them
	// Hold is set if State has only some entities. It adds those of a selection,
	// and returns their ids. An upgrade needs a whole State.
	Hold  func(context.Context, ecs.Selection) ([]string, error)
	Store *eventstore.Store // needed with Hold
}

// hold makes sure that State has what a selection chooses. One that names nothing chooses nothing.
func (h Head) hold(ctx context.Context, selection ecs.Selection) (err error) {
	if h.Hold != nil && len(selection.Entities)+len(selection.With) > 0 {
		_, err = h.Hold(ctx, selection)
	}
	return err
}

// Plan is what an edit would do.
type Plan struct {
	Changes  []ecs.Change
	Warnings []Warning
	Request  any // what was asked, for the commit's meta

	To      ecs.Tick          // of a restore
	Skipped []Skip            // by a restore
	IDs     map[string]string // given out by a merge
}

// Actor returns the actor of the events that an edit of that kind writes.
func Actor(kind ecs.Kind) string { return "worldstore:" + string(kind) }

// Warning has the fields of recorder.Warning, which explains them and the kinds.
type Warning struct {
	Kind                      string
	Entity, Component, Target string
	Others                    []string
	Actor                     string
	Tick                      ecs.Tick
	Message                   string
}

// The kinds of [Warning].
const (
	Dangling    = "dangling"
	Duplicate   = "duplicate"
	Outside     = "outside"
	Unmatched   = "unmatched"
	PartialTick = "partial-tick"
	Transferred = "transferred"
)

// sortByReference orders warnings about references, and drops repeats.
func sortByReference(warnings []Warning) []Warning {
	compare := func(a, b Warning) int {
		return cmp.Or(a.holder().Compare(b.holder()), ecs.CompareIDs(a.Target, b.Target), cmp.Compare(a.Kind, b.Kind))
	}
	slices.SortFunc(warnings, compare)
	return slices.CompactFunc(warnings, func(a, b Warning) bool { return compare(a, b) == 0 })
}

func (w Warning) holder() delta.Key { return delta.Key{Entity: w.Entity, Component: w.Component} }

// Describe names a value for a message.
func Describe(entity, component string) string {
	if entity == "" {
		return fmt.Sprintf("resource %q", component)
	}
	return fmt.Sprintf("component %q of entity %q", component, entity)
}

func invalid(format string, args ...any) error {
	return errkind.Errorf(ecs.ErrInvalid, format, args...)
}
