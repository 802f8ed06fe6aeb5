package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
)

func thin(ctx context.Context, c *call) error {
	c.require("before", "every")
	before, every, keep, dryRun := c.position("before", ecs.First()), c.text("every"), c.list("keep-component"), !c.flag("yes")
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	return c.answer(c.ops.Thin(ctx, log, before, every, keep, dryRun))
}

// coversAll reports whether the caller may know of every world that could fit a pattern.
func (g grant) coversAll(pattern string) bool {
	return g.worlds == nil || slices.Contains(g.worlds, pattern) || !strings.ContainsAny(pattern, `*?[\`) && g.covers(pattern)
}

func listPolicies(ctx context.Context, c *call) error {
	policies := only(report.Each(c.ops.Store.Policies(ctx)), func(p eventstore.Policy) bool { return c.grant.coversAll(p.Pattern) })
	return answerLines(c, policies, report.NewPolicy)
}

// pattern returns the route's pattern, once all the parameters have been read.
func (c *call) pattern() (string, error) {
	pattern := c.request.PathValue("name")
	if !c.grant.coversAll(pattern) {
		return "", refuse(http.StatusForbidden, "forbidden", "the pattern %q reaches beyond this token's worlds, and needs WORLDSTORE_TOKEN", pattern)
	}
	return pattern, c.err
}

func storePolicy(ctx context.Context, c *call) error {
	tiers, compactAfter, keep := c.text("tiers"), c.text("compact-after"), c.list("keep-component")
	c.require("tiers")
	pattern, err := c.pattern()
	if err != nil {
		return err
	}
	return c.answer(c.ops.Retain(ctx, pattern, tiers, compactAfter, keep))
}

func deletePolicy(ctx context.Context, c *call) error {
	pattern, err := c.pattern()
	if err != nil {
		return err
	}
	return c.answer(report.DeletedPolicy{Pattern: pattern, Deleted: true}, c.ops.Store.DeletePolicy(ctx, pattern))
}

func maintain(ctx context.Context, c *call) (err error) {
	pattern, dryRun := cmp.Or(c.text("world"), "*"), c.flag("dry-run")
	if c.err != nil {
		return c.err
	}
	if c.grant.covers(pattern) { // or else the answer would tell whether a world has that name
		if pattern, err = c.ops.Pattern(ctx, pattern); err != nil {
			return err
		}
	}
	chosen := func(world string) bool { return c.grant.covers(world) && glob.Match(pattern, world) }
	reports := c.ops.Store.Maintain(ctx, eventstore.MaintainOptions{DryRun: dryRun, Only: chosen})
	return answerLines(c, reports, func(r eventstore.MaintainReport) report.Maintain { return report.NewMaintain(r, dryRun) })
}

// checkHeld refuses to go on without a frame from a tick that was thinned away, whose state the next delta would not fit.
func (c *call) checkHeld(ctx context.Context, from ecs.Position, found ecs.Tick) error {
	if tick, ok := from.Tick(); !ok || tick == found {
		return nil
	}
	log, err := c.log(ctx)
	if err == nil {
		_, err = log.ResolveExact(ctx, from)
	}
	return err
}
