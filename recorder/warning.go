package recorder

import (
	"fmt"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// WarningKind says what a [Warning] is about.
type WarningKind string

// The kinds of [Warning].
const (
	// Dangling is a reference that a restore or an upgrade leaves pointing at no entity.
	Dangling WarningKind = "dangling"
	// Duplicate is a reference that a restore brings back although another value
	// has taken it up since, as when a chest regains an item that a player carries.
	Duplicate WarningKind = "duplicate"
	// Outside is a reference in a merged save to an entity that is not in the save.
	// It is kept as it is, and may mean something else in this world.
	Outside WarningKind = "outside"
	// Unmatched is the name of an actor, entity, component or resource that matches nothing.
	Unmatched WarningKind = "unmatched"
	// PartialTick is a tick of which an undo can take back only a part, as when a
	// victim is refunded and the thief keeps the gold. The warning names a value that stays.
	PartialTick WarningKind = "partial-tick"
	// Transferred is an entity that a restore skips, because it has left or arrived since.
	Transferred WarningKind = "transferred"
)

// Warning is a reason to look again at a restore, a merge or an upgrade. References are those that the schema's refs find.
type Warning struct {
	Kind      WarningKind
	Entity    string // that holds the reference; "" for a resource
	Component string
	Target    string // the id referred to
	// Others lists, for a duplicate, the entities that have taken up the reference,
	// with "" for a resource.
	Others []string
	// Actor is set for a partial tick and for an unmatched actor, and Tick for the former.
	Actor string
	Tick  ecs.Tick
	// Message, if set, is what String returns.
	Message string
}

// String returns the warning as a sentence for people.
func (w Warning) String() string {
	if w.Message != "" {
		return w.Message
	}
	refers := fmt.Sprintf("%s refers to %q", edit.Describe(w.Entity, w.Component), w.Target)
	switch w.Kind {
	case Dangling:
		return refers + ", which does not exist after the restore"
	case Outside:
		return refers + ", which is not in the save"
	}
	const shown = 5
	var others []string
	for _, id := range w.Others[:min(len(w.Others), shown)] {
		if id == "" {
			others = append(others, "a resource")
		} else {
			others = append(others, fmt.Sprintf("entity %q", id))
		}
	}
	if len(w.Others) > shown {
		others = append(others, fmt.Sprintf("%d more", len(w.Others)-shown))
	}
	return fmt.Sprintf("%s again, though it has since gone to %s: it may be duplicated", refers, strings.Join(others, ", "))
}

func warningsOf(plan edit.Plan) (warnings []Warning) {
	for _, w := range plan.Warnings {
		warnings = append(warnings, Warning{WarningKind(w.Kind), w.Entity, w.Component, w.Target, w.Others, w.Actor, w.Tick, w.Message})
	}
	return warnings
}
