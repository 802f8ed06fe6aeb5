package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) moveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move FROM TO [flags]",
		Short: "Transfer entities to another world",
		Long: `Take the selected entities out of FROM and put them into TO, exactly once.
If TO has a live writer, is older, or has one of their ids, they wait; see
worldctl transfers. --force fences the writer of FROM only.`,
		Example: `worldctl move east west --entity ann --descendants`,
	}
	var move ops.Move
	selectionFlags(cmd, &move.Selection)
	forceFlag(cmd, &move.Force)
	for _, name := range []string{"only", "without", "resource"} { // entities travel whole, as the error says
		cmd.Flags().Lookup(name).Hidden = true
	}
	cmd.Flags().BoolVar(&move.NewIDs, "new-ids", false, "give ids never used in TO, and rewrite the references among them")
	reasonFlag(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		m, err := a.ops.Move(ctx, args[0], args[1], move)
		if err != nil {
			return err
		}
		defer warnOf(a, m.Warnings, func(w report.Warning) string { return w.Message })
		if !a.json {
			a.printIDs(m.IDs, "WAS", "IS")
		}
		if m.Delivered {
			return a.result(m, "Moved %s from %s to %s.", entities(m.Entities), args[0], args[1])
		}
		return a.result(m, "Sent %s from %s, to wait for %s as transfer %s.", entities(m.Entities), args[0], args[1], m.Transfer)
	})
	return cmd
}

func entities(n int) string { return display.Count(n, "entity") }

func (a *app) transfersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "transfers [WORLD] [flags]",
		Short: "List, return or receive the transfers under way",
		Long: `List the entities on their way from or to a world, or any, and why they wait.
A transfer that is returned arrives at once, unless its sender has a live writer.`,
		Example: `worldctl transfers
worldctl transfers west --receive`,
	}
	id := cmd.Flags().String("return", "", "send the transfer with this `ID` back")
	receive := cmd.Flags().Bool("receive", false, "take in what waits for WORLD")
	reasonFlag(cmd)
	refuse(cmd, "--receive needs a WORLD, and cannot be used with --return", func(args []string) bool { return *receive && (len(args) == 0 || *id != "") })
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		switch world := optional(args); {
		case *receive:
			return a.receiveTransfers(ctx, world)
		case *id == "":
			return a.listTransfers(ctx, world)
		default:
			r, err := a.ops.Return(ctx, world, *id, func(string) bool { return true })
			if err != nil {
				return err
			} else if r.Delivered {
				return a.result(r, "Returned %s to %s.", entities(r.Entities), *r.From)
			}
			return a.result(r, "Sent %s back, to wait for %s.", entities(r.Entities), *r.From)
		}
	})
	return cmd
}

func (a *app) listTransfers(ctx context.Context, world string) error {
	return printRows(a, report.Each(a.ops.Transfers(ctx, world)), report.NewTransfer, "No transfers are under way.", func(t eventstore.Transfer) []string {
		if t.Returned {
			t.To += " (returned)"
		}
		return []string{t.ID, t.From, t.To, display.Number(t.Entities), display.Time(t.Sent), t.Problem}
	}, left("TRANSFER"), left("FROM"), left("TO"), right("ENTITIES"), left("SENT"), left("PROBLEM"))
}

func (a *app) receiveTransfers(ctx context.Context, world string) error {
	arrivals, err := a.ops.Receive(ctx, world)
	if err == nil && len(arrivals) == 0 && !a.json {
		a.notice("Nothing could be received; %s lists what waits, and why.", a.suggest("transfers"))
	}
	for i := 0; i < len(arrivals) && err == nil; i++ {
		err = a.result(report.NewArrival(arrivals[i]), "Received %s from %s.", entities(len(arrivals[i].Entities)), arrivals[i].From)
	}
	return err
}
