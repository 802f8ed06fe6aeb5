package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) rewindCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rewind WORLD --to POS --keep-as OLD [flags]",
		Short: "Take a world back to an earlier tick and version",
		Long: `Rename WORLD to OLD, and make WORLD a fork of it at POS, in one step. Unlike
restore, this also takes the version back, so an older build can run again.
The tags stay with OLD.`,
		Example: `worldctl rewind arena --to before-patch --keep-as arena-bad-patch`,
	}
	var to ecs.Position
	var options eventstore.RewindOptions
	requiredPositionFlag(cmd, &to, "to", "the moment that becomes the head")
	cmd.Flags().StringVar(&options.KeepAs, "keep-as", "", "keep the whole history under the name `OLD`")
	require(cmd, "keep-as")
	forceFlag(cmd, &options.Takeover)
	cmd.Flags().BoolVar(&options.AcrossTransfers, "across-transfers", false, "go on even if that doubles entities that left, or loses some that arrived")
	reasonFlag(cmd)
	cmd.RunE = a.withLog(func(ctx context.Context, log *eventstore.Log, _ []string) error {
		w, err := log.Rewind(ctx, to, options)
		return a.conclude(err, report.NewWorld(w), "Rewound %s to tick %d, version %d. Its whole history is kept as %s.", w.Name, w.Head, w.Version, options.KeepAs)
	})
	return cmd
}
