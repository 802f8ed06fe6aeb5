package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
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
	selection, force := selectionFlags(cmd), forceFlag(cmd)
	for _, name := range []string{"only", "without", "resource"} { // entities travel whole, as the error says
		cmd.Flags().Lookup(name).Hidden = true
	}
	var options recorder.SendOptions
	cmd.Flags().BoolVar(&options.NewIDs, "new-ids", false, "give ids never used in TO, and rewrite the references among them")
	reasonFlag(cmd)
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		m, err := a.session(store).Move(ctx, args[0], args[1], *selection, options, *force)
		if err != nil {
			return err
		}
		defer warnOf(a, m.Warnings, func(w report.Warning) string { return w.Message })
		if !a.json {
			table := a.out.Table(left("WAS"), left("IS"))
			for _, id := range slices.SortedFunc(maps.Keys(m.IDs), ecs.CompareIDs) {
				table.Add(id, m.IDs[id])
			}
			table.Flush()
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
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		if *receive && (len(args) == 0 || cmd.Flags().Changed("return")) {
			return usagef("--receive needs a WORLD, and cannot be used with --return")
		}
		return nil
	}
	cmd.RunE = a.withStore(func(ctx context.Context, store *eventstore.Store, args []string) error {
		switch world := append(args, "")[0]; {
		case *receive:
			return a.receiveTransfers(ctx, store, world)
		case !cmd.Flags().Changed("return"):
			return a.listTransfers(ctx, store, world)
		default:
			r, err := a.session(store).Return(ctx, world, *id, func(string) bool { return true })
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

func (a *app) listTransfers(ctx context.Context, store *eventstore.Store, world string) error {
	open, err := a.session(store).Transfers(ctx, world)
	return printList(a, open, err, report.NewTransfer, "No transfers are under way.", func(t eventstore.Transfer) []string {
		if t.Returned {
			t.To += " (returned)"
		}
		return []string{t.ID, t.From, t.To, display.Number(t.Entities), display.Time(t.Sent), t.Problem}
	}, left("TRANSFER"), left("FROM"), left("TO"), right("ENTITIES"), left("SENT"), left("PROBLEM"))
}

func (a *app) receiveTransfers(ctx context.Context, store *eventstore.Store, world string) error {
	arrivals, err := a.session(store).Receive(ctx, world)
	if err == nil && len(arrivals) == 0 && !a.json {
		a.notice("Nothing could be received; worldctl transfers lists what waits, and why.")
	}
	for i := 0; i < len(arrivals) && err == nil; i++ {
		err = a.result(report.NewArrival(arrivals[i]), "Received %s from %s.", entities(len(arrivals[i].Entities)), arrivals[i].From)
	}
	return err
}
