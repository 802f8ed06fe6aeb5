package edit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/private"
)

// Upgrade returns the head's state in a newer version, and the plan that leads there.
func (h Head) Upgrade(ctx context.Context, version int) (*ecs.State, Plan, error) {
	trace, err := private.StepsOf(h.Schema).Trace(ctx, h.State, version)
	if err != nil {
		return nil, Plan{}, err
	}
	plan := Plan{Changes: ecs.Diff(h.State, trace.State)}
	if trace.Unmatched {
		report, err := h.Schema.DryRun(ctx, h.State, version)
		if err != nil {
			return nil, Plan{}, err
		}
		for _, message := range report.Warnings {
			plan.Warnings = append(plan.Warnings, Warning{Kind: Unmatched, Message: message})
		}
	}
	dangling, err := h.leftDangling(ctx, trace)
	plan.Warnings = append(plan.Warnings, dangling...)
	return trace.State, plan, err
}

// leftDangling warns of the references that lead nowhere after an upgrade. What
// dangled already, even in another component or to a former id, is not its doing.
func (h Head) leftDangling(ctx context.Context, trace private.Trace) (warnings []Warning, err error) {
	from, to := h.State.Version, trace.State.Version
	before, after := h.Schema.Until(from), h.Schema.Until(to)
	for id, components := range trace.State.All() {
		for _, c := range components {
			targets := slices.DeleteFunc(after.Refs(c.Name, c.Value), func(target string) bool { return trace.State.Components(target) != nil })
			if len(targets) == 0 {
				continue
			}
			var held []string
			for _, old := range h.State.Components(cmp.Or(trace.Origins[id], id)) {
				held = slices.Concat(held, before.Refs(old.Name, old.Value), after.Refs(c.Name, old.Value))
			}
			held = slices.DeleteFunc(held, func(target string) bool { return h.State.Components(target) != nil })
			if held, err = private.StepsOf(h.Schema).Renamed(ctx, held, from, to); err != nil {
				return nil, err
			}
			slices.Sort(held)
			for _, target := range targets {
				if _, already := slices.BinarySearch(held, target); !already {
					warnings = append(warnings, Warning{
						Kind: Dangling, Entity: id, Component: c.Name, Target: target,
						Message: fmt.Sprintf("%s refers to %q, which does not exist after the upgrade", Describe(id, c.Name), target),
					})
				}
			}
		}
	}
	return sortByReference(warnings), nil
}
