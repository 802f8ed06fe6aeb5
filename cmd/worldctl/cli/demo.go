package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/games/demo"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

// demoMark is the meta of the demo's first commit.
const demoMark ecs.Value = `{"recorded_by":"worldctl demo"}`

func (a *app) demoCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Record a small game, and take a tour of it",
		Long: `Record a small game as the world "demo", show what worldstore does with it, and
leave it there to explore. Running it again starts afresh. A world of that name
that holds ticks of your own is left alone, and the demo takes another name.`,
		Example: `worldctl demo`,
		RunE: a.withStore(func(ctx context.Context, _ []string) error {
			world, err := a.clearDemo(ctx)
			if err != nil {
				return err
			}
			stats, err := a.recordDemo(ctx, world)
			if err != nil {
				return err
			}
			if !a.json {
				return a.tour(ctx, world, stats)
			}
			silent := *a
			silent.out = display.NewPrinter(io.Discard)
			if err := silent.tour(ctx, world, stats); err != nil {
				return err
			}
			return a.runWithin(ctx, "info", world)
		}),
	}
}

func rematch(world string) string { return world + "-rematch" }

// clearDemo finds the name for the demo, and drops what an earlier one left there.
func (a *app) clearDemo(ctx context.Context) (string, error) {
names:
	for n, world := 1, "demo"; ; n, world = n+1, fmt.Sprint("demo-", n+1) {
		var stale []*eventstore.Log
		for _, name := range []string{rematch(world), world} {
			log, err := a.store.Log(ctx, name)
			if errors.Is(err, eventstore.ErrNotFound) {
				continue
			} else if err != nil {
				return "", err
			}
			if ours, err := isDemo(ctx, log); err != nil {
				return "", err
			} else if !ours {
				a.notice("%s holds ticks of your own, so the demo leaves it alone.", name)
				continue names
			}
			stale = append(stale, log)
		}
		for _, log := range stale {
			if err := log.Drop(ctx, eventstore.DropOptions{}); err != nil {
				return "", err
			}
		}
		return world, nil
	}
}

// isDemo knows the match by its mark and by its clock, which is exact to the
// microsecond. Restores and upgrades after it bring no data of their own.
func isDemo(ctx context.Context, log *eventstore.Log) (bool, error) {
	w, err := log.World(ctx)
	if err != nil || w.Empty || w.First != 0 {
		return false, err
	}
	var start time.Time
	for h, err := range log.Headers(ctx, w.First, w.Head) {
		if err != nil {
			return false, err
		}
		if h.Tick == 0 && h.Meta == demoMark {
			start = h.Time
		}
		recorded := h.Tick <= demo.LastTick && h.Time.Equal(start.Add(time.Duration(h.Tick)*time.Second))
		if start.IsZero() || !recorded && h.Kind != ecs.KindRestore && h.Kind != ecs.KindUpgrade {
			return false, nil
		}
	}
	return true, nil
}

func (a *app) recordDemo(ctx context.Context, world string) (recorder.Stats, error) {
	schema, err := upcast.Parse("the demo's schema", []byte(demo.Schema))
	if err != nil {
		return recorder.Stats{}, err
	}
	lines, err := demo.Recording(time.Now())
	if err != nil {
		return recorder.Stats{}, err
	}
	lines[0].Meta = demoMark
	var used *recorder.Recorder
	err = a.ops.Writers.Use(ctx, world, ops.Opening{Create: true, Schema: schema}, func(rec *recorder.Recorder) (err error) {
		used = rec
		for i := 0; err == nil && i < len(lines); i++ {
			_, err = rec.Write(ctx, lines[i])
		}
		return err
	})
	if err != nil {
		return recorder.Stats{}, err
	}
	return used.Stats(), nil
}

// tour shows each job by running the very commands that it prints.
func (a *app) tour(ctx context.Context, world string, stats recorder.Stats) error {
	a.out.Linef("Recorded a ten-minute match as the world %s: %s, %s.", display.Bold.Of(world),
		display.Count(stats.Ticks, "tick"), display.Count(stats.Events, "event"))
	a.out.Linef("Three villagers gather gems, until %s fells their orchard and robs the vault.", demo.Griefer)

	words := strings.Fields
	theft := fmt.Sprintf("select tick, actor, data from worldstore.history('%s', 'crown') where component = 'ChildOf'", world)
	type job struct {
		title, point string
		commands     [][]string
	}
	jobs := []job{
		{"Persistence", "Every tick comes back exactly as it was.", [][]string{
			words("state " + world + " --at 300 --entity ann --without Order"),
		}},
		{"SQL", "All of history is rows. Who took the crown?", [][]string{{"sql", theft}}},
		{"Restore", "Undo the griefer, and keep what everyone else has done since.", [][]string{
			words(fmt.Sprintf("tag %s before-raid --at %d", world, demo.RaidTick-1)),
			words("tag " + world + " after-raid"),
			words("restore " + world + " --to before-raid --by " + demo.Griefer),
			words("diff " + world + " --from after-raid --to head --entity crown --entity apple-1"),
			words("fork " + world + " " + rematch(world) + " --at before-raid"),
		}},
		{"Migration", "Version 2 reshapes Health and adds Mana. Old ticks follow suit.", [][]string{
			words("upgrade " + world),
			words("state " + world + " --at 300 --entity ann --only Health --only Mana"),
		}},
	}
	format, err := a.store.Format(ctx)
	policies, listErr := a.store.Policies(ctx)
	if err := cmp.Or(err, listErr); err != nil {
		return err
	}
	// The policy goes again, so that no server applies it to a later world of that name.
	if fork := rematch(world); format > 1 && !slices.ContainsFunc(policies, func(p eventstore.Policy) bool { return p.Pattern == fork }) {
		jobs = append(jobs, job{"Retention", "A policy lets footsteps fade, and keeps every coin.", [][]string{
			words("retain " + fork + " --tiers all:1m,1m:30d --keep-component Gold"),
			words("maintain " + fork + " --dry-run"),
			words("retain " + fork + " --delete"),
		}})
	}
	for i, job := range jobs {
		a.out.Linef("")
		a.out.Linef("%s %s", display.Bold.Of(fmt.Sprintf("%d. %s.", i+1, job.title)), job.point)
		for _, args := range job.commands {
			a.out.Linef("%s", display.Green.Of("$ "+a.suggest(args...)))
			if err := a.runWithin(ctx, args...); err != nil {
				return err
			}
		}
	}

	a.out.Linef("")
	a.out.Linef("%s The world is yours to explore.", display.Bold.Of("Next."))
	next := a.out.Table(display.Column{Style: display.Green}, display.Column{Style: display.Faint})
	next.Indent = "  "
	next.Add(a.suggest("serve"), "# watch the match in a browser")
	next.Add(a.suggest("history", world, "--by", demo.Griefer, "--component", "Tree"), "# the orchard, tree by tree")
	next.Add(a.suggest("state", world, "--at", "5m ago", "--with", "Player"), "# the players, five minutes ago")
	next.Add(a.suggest("help"), "# everything else")
	next.Flush()
	if a.db != "" {
		a.out.Linef("Give each the same --db, or set WORLDSTORE_URL.")
	}
	if _, err := exec.LookPath(a.config.Name); err != nil { // as after "go run"
		a.out.Linef("%s is not on your PATH, so start each the way that you started this one.", a.config.Name)
	}
	return nil
}

// runWithin runs another command on the same store and streams.
func (a *app) runWithin(ctx context.Context, args ...string) error {
	inner := *a
	return inner.execute(ctx, args)
}
