package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

func (a *app) infoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "info WORLD",
		Short: "Describe a world",
		Example: `worldctl info demo
worldctl info demo --json`,
		RunE: a.withLog(func(ctx context.Context, log *eventstore.Log, _ []string) error {
			if !a.json {
				return a.printInfo(ctx, log)
			}
			shape, err := ops.Info(ctx, log)
			if err != nil {
				return err
			}
			return a.emit(shape)
		}),
	}
}

func (a *app) printInfo(ctx context.Context, log *eventstore.Log) error {
	info, err := log.Info(ctx)
	if err != nil {
		return err
	}
	table := a.out.Table(display.Column{Style: display.Bold}, display.Column{})
	defer table.Flush()
	table.Add("World", info.Name)
	if info.Forked {
		table.Add("Forked from", origin(info.World))
	}
	if info.Empty {
		table.Add("Ticks", "none yet")
	} else {
		first, err := log.Resolve(ctx, ecs.First())
		if err != nil {
			return err
		}
		head, err := log.Resolve(ctx, ecs.Head())
		if err != nil {
			return err
		}
		table.Add("Ticks", fmt.Sprintf("%d to %d", first.Tick, head.Tick))
		table.Add("Time", display.Time(first.Time)+" to "+display.Time(head.Time))
	}
	version := fmt.Sprint(info.Version)
	if schema, err := upcast.FromDocument(info.Schema); err != nil {
		a.warn(err.Error())
	} else {
		for _, warning := range schema.Warnings() {
			a.warn(warning)
		}
		if schema.Version() > info.Version {
			version += fmt.Sprintf(" (its schema goes up to %d)", schema.Version())
		}
	}
	table.Add("Version", version)
	table.Add("Events", display.Number(info.Events))
	table.Add("Snapshots", display.Number(info.Snapshots))
	table.Add("Size", display.Bytes(info.Bytes))
	if info.Live {
		table.Add("Writer", "live")
	}
	for _, s := range info.Thinned {
		table.Add("Thinned", describeStretch(s))
	}
	for _, tag := range info.Tags {
		table.Add("Tag", fmt.Sprintf("%s at tick %d", tag.Name, tag.Tick))
	}
	models, err := projection.Statuses(ctx, a.store, info.Name)
	for _, model := range models {
		table.Add("Read model", fmt.Sprintf("%s at tick %d", model.Name, model.Tick))
	}
	return err
}
