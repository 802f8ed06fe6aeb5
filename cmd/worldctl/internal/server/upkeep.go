package server

import (
	"context"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func verify(ctx context.Context, c *call) error {
	repair, refs := c.flag("repair"), c.flag("refs")
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	return c.answer(c.ops.Verify(ctx, log, repair, refs))
}

func compact(ctx context.Context, c *call) error {
	c.require("before")
	before := c.position("before", ecs.First())
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	r, err := c.ops.Compact(ctx, log, before)
	return c.answer(report.Compact{World: c.world, Commits: r.Commits, Events: r.Events}, err)
}

func prune(ctx context.Context, c *call) error {
	c.require("before")
	before, dryRun := c.position("before", ecs.First()), !c.flag("yes")
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	r, err := c.ops.Prune(ctx, log, before, eventstore.PruneOptions{DryRun: dryRun})
	return c.answer(report.NewPrune(eventstore.World{Name: c.world}, r, dryRun), err)
}

func drop(ctx context.Context, c *call) error {
	options := eventstore.DropOptions{Takeover: c.flag("force")}
	if !c.flag("yes") {
		c.failf("this deletes %q and its history for good; add yes=true to confirm", c.world)
	}
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	return c.answer(c.ops.Drop(ctx, log, options))
}

func snapshot(ctx context.Context, c *call, log *eventstore.Log) error {
	tick, taken, err := log.Snapshot(ctx)
	return c.answer(report.Snapshot{World: c.world, Tick: tick, Taken: taken}, err)
}
