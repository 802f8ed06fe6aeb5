package edit

import (
	"context"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
)

// Upgrade returns the head's state in a newer version, and the plan that leads there.
func (h Head) Upgrade(ctx context.Context, version int) (*ecs.State, Plan, error) {
	upgraded, err := h.Schema.State(ctx, h.State, version)
	if err != nil {
		return nil, Plan{}, err
	}
	schema := h.Schema.Until(version)
	var warnings []Warning
	for id, components := range upgraded.All() {
		for _, c := range components {
			for _, target := range schema.Refs(c.Name, c.Value) {
				// What dangled already, even under another name, is not the upgrade's doing.
				held := func(old ecs.Component) bool { return slices.Contains(schema.Refs(c.Name, old.Value), target) }
				if upgraded.Components(target) == nil && (h.State.Components(target) != nil || !slices.ContainsFunc(h.State.Components(id), held)) {
					warnings = append(warnings, Warning{Kind: Dangling, Entity: id, Component: c.Name, Target: target,
						Message: fmt.Sprintf("%s refers to %q, which does not exist after the upgrade", Describe(id, c.Name), target)})
				}
			}
		}
	}
	return upgraded, Plan{Changes: ecs.Diff(h.State, upgraded), Warnings: sortByReference(warnings)}, nil
}
