package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

func (a *app) stateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "state WORLD",
		Short: "Show a world at any tick",
		Long: `Show a world at any tick, upcast to the head's version. With --json the output
is one frame, which is a save that import and merge take.`,
		Example: `worldctl state demo --at 300 --with Player
worldctl state demo --at "5m ago" --entity ann --descendants
worldctl state demo --where '.Gold > 200' --only Gold
worldctl state demo --json > save.json`,
	}
	at, options := ecs.Head(), projection.Options{}
	positionFlag(cmd, &at, "at", "the moment to show")
	selectionFlags(cmd, &options.Selection)
	cmd.Flags().BoolVar(&options.AsWritten, "as-written", false, "do not upcast")
	exclusive(cmd, "as-written", "schema")
	schemaFlag(cmd, &options.Schema, "upcast to the newest version of the schema in this `FILE`")
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		line, err := a.ops.State(ctx, args[0], at, options)
		if err != nil {
			return err
		}
		if a.json {
			return a.emitLine(line)
		}
		a.out.Linef("%s at tick %d, version %d: %s", args[0], line.Tick, line.Version, display.Count(line.Frame.Len(), "entity"))
		return a.printValues(a.out.Table(left("ENTITY"), componentColumn, left("VALUE")), line.Frame)
	})
	return cmd
}
