package recorder

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/erase"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read"
	"github.com/worldstore/worldstore/recorder/internal/stretch"
)

// EraseOptions say what to erase. At least one entity, actor or text is needed.
type EraseOptions struct {
	// Entities lose their values, under every id that upgrades have given them. References to them stay.
	Entities []string
	// Descendants adds their descendants by ChildOf, each for the ticks in which it was one.
	Descendants bool
	// Only limits that to some components, by the names under which they were written.
	Only []string
	// Actors each get a random name in place of theirs.
	Actors []string
	// Texts become "[erased]" in strings, keys, ids and names. If that would make two keys or ids equal, nothing is erased.
	Texts []string

	// DryRun only says where the data is.
	DryRun bool
	// Takeover fences a live writer whose head holds the data, where otherwise the erase fails with [eventstore.ErrBusy].
	Takeover bool
}

// EraseResult says what an erase took from one world, or in a dry run would take.
type EraseResult struct {
	World string
	// Commits held the data, in Events or in their inputs or meta. First and Last are their ticks, if there are any.
	Commits, Events int64
	First, Last     ecs.Tick
	// InHead reports that the state at the head held it.
	InHead bool
	// Audit and Transfers count the audit's entries and the transfers under way that held it.
	Audit, Transfers int
	// Resumed reports that an earlier erase of the family was unfinished, and is part of this one.
	Resumed bool
	// Projected names the SQL schemas of [projection.Project], which the erase rebuilds.
	Projected []string
	// ReadModels names the application's own, which it must rebuild.
	ReadModels []string
	// Warnings names other places that may still hold the data, the components that a
	// text renames, and, if anything else was found, the entities that were not.
	Warnings []string
}

func (o EraseOptions) plan() (erase.Plan, error) {
	plan := erase.Plan{Texts: o.Texts, Actors: map[string]string{}}
	switch {
	case len(o.Entities)+len(o.Actors)+len(o.Texts) == 0:
		return plan, invalid("nothing to erase: name an entity, an actor or a text")
	case len(o.Entities) == 0 && (o.Descendants || len(o.Only) > 0):
		return plan, invalid("descendants and only need an entity")
	case slices.ContainsFunc(o.Texts, func(text string) bool { return strings.TrimSpace(text) == "" || !utf8.ValidString(text) }):
		return plan, invalid("a text to erase is empty, blank or not UTF-8")
	}
	for _, name := range slices.Concat(o.Entities, o.Only, o.Actors) {
		if err := ecs.CheckName(name); err != nil {
			return plan, fmt.Errorf("an entity, component or actor to erase: %w", err)
		}
	}
	for _, actor := range o.Actors {
		plan.Actors[actor] = "erased-" + strings.ToLower(rand.Text()[:12])
	}
	if len(o.Entities) > 0 {
		plan.Chosen = []ecs.Selection{{Entities: o.Entities, Descendants: o.Descendants, Only: o.Only}}
	}
	if len(o.Only) == 0 {
		plan.IDs = o.Entities
	}
	return plan, nil
}

// Erase rewrites history as if some data had never been there: in a world and all its
// relatives, with their snapshots, transfers, audit and projected tables. It returns a
// result for each of those worlds, by name. It needs format 2.
//
// Beside a live writer it changes only the past; see [Recorder.Erase]. It works in bounded
// steps. If it is cut short, running it again finishes it, and [eventstore.Log.Verify] warns meanwhile.
func Erase(ctx context.Context, store *eventstore.Store, world string, options EraseOptions) ([]EraseResult, error) {
	plan, err := options.plan()
	if err != nil {
		return nil, err
	}
	log, err := store.Log(ctx, world)
	if err != nil {
		return nil, err
	}
	return eraseFamily(ctx, store, log, options, erase.Job{Plan: plan})
}

// EraseAllOptions say what [EraseAll] erases, and where.
type EraseAllOptions struct {
	EraseOptions
	// Match, if set, leaves out the families with no world that it accepts.
	Match func(world string) bool
	// Around, if set, is given the work on each family to run, with the names of its worlds.
	Around func(worlds []string, work func() error) error
}

// maxErasePasses bounds how often [EraseAll] goes through the families.
const maxErasePasses = 5

// EraseAll is [Erase] for every family, and for what remains of dropped ones. It works as
// the loop goes. A family's failure is yielded, and does not keep the others from their turn.
//
// A transfer may carry the data into a family that has had its turn. So it goes round until a
// pass finds nothing, and yields a world again if that had more. If the data
// keeps coming back, it ends with [eventstore.ErrConflict].
func EraseAll(ctx context.Context, store *eventstore.Store, options EraseAllOptions) iter.Seq2[EraseResult, error] {
	return func(yield func(EraseResult, error) bool) {
		plan, err := options.plan()
		if err != nil {
			yield(EraseResult{}, err)
			return
		}
		for pass := range maxErasePasses {
			found, failed, going := false, false, true
			families := options.pass(ctx, store, plan, func(result EraseResult, err error) bool {
				if found, failed = found || result.heldData(), failed || err != nil; pass == 0 || result.heldData() || err != nil {
					going = yield(result, err)
				}
				return going
			})
			// Actors do not travel, and nothing outside the one family that matches was asked for.
			mayHaveMoved := len(options.Entities)+len(options.Texts) > 0 && (options.Match == nil || families > 1)
			if !going || failed || !found || options.DryRun || !mayHaveMoved {
				return
			}
		}
		yield(EraseResult{}, fmt.Errorf("%w: the erase is not finished, since a game keeps writing or moving the data; stop that, and run it again", eventstore.ErrConflict))
	}
}

// pass gives each family one turn, and returns how many had one.
func (o EraseAllOptions) pass(ctx context.Context, store *eventstore.Store, plan erase.Plan, yield func(EraseResult, error) bool) (turns int) {
	worlds, err := store.Worlds(ctx)
	if err != nil {
		yield(EraseResult{}, err)
		return turns
	}
	families := map[eventstore.WorldID][]string{}
	for _, w := range worlds {
		families[w.ID.Root()] = append(families[w.ID.Root()], w.Name)
	}
	for _, w := range worlds {
		names := families[w.ID.Root()]
		if names == nil || o.Match != nil && !o.Match(w.Name) {
			continue
		}
		var results []EraseResult
		work := func() error {
			log, err := store.Log(ctx, w.Name)
			if err == nil {
				results, err = eraseFamily(ctx, store, log, o.EraseOptions, erase.Job{Plan: plan})
			}
			return err
		}
		if turns++; o.Around != nil {
			err = o.Around(names, work)
		} else {
			err = work()
		}
		if errors.Is(err, eventstore.ErrNotFound) {
			continue // dropped since it was listed; a relative may still be there
		}
		if delete(families, w.ID.Root()); err != nil && (!yield(EraseResult{World: w.Name}, err) || ctx.Err() != nil || errors.Is(err, eventstore.ErrNotFinalized)) {
			return turns
		}
		for _, result := range results {
			if !yield(result, nil) {
				return turns
			}
		}
	}
	if o.Match != nil {
		return turns
	}
	dropped, err := private.EraseDropped(ctx, store, erase.Job{Plan: plan, DryRun: o.DryRun})
	for _, found := range dropped {
		if !yield(resultOf(found), nil) {
			return turns
		}
	}
	if err != nil {
		yield(EraseResult{}, fmt.Errorf("erase from dropped worlds: %w", err))
	}
	return turns
}

// heldData reports whether the data was in the world's history or transfers.
func (r EraseResult) heldData() bool {
	return r.Commits > 0 || r.InHead || r.Transfers > 0 || r.Resumed
}

func resultOf(f erase.Found) EraseResult {
	return EraseResult{
		World: f.World, Commits: f.Commits, Events: f.Events, First: f.First, Last: f.Last,
		InHead: f.InHead, Audit: f.Audit, Transfers: f.Transfers, Resumed: f.Resumed,
	}
}

func eraseFamily(ctx context.Context, store *eventstore.Store, log *eventstore.Log, o EraseOptions, job erase.Job) (results []EraseResult, err error) {
	job.DryRun, job.Takeover = o.DryRun, o.Takeover
	warnings := map[string][]string{}
	var unseen []string // beside other things to erase, a misspelt id would go unnoticed
	if len(o.Entities)+len(o.Actors)+len(o.Texts) > 1 {
		unseen = o.Entities
	}
	job.Stretches = func(ctx context.Context, world string, aliases []string, unfinished []erase.Stretch) ([]erase.Stretch, error) {
		if len(o.Entities)+len(aliases) == 0 {
			return nil, nil
		}
		r, err := read.Open(ctx, store, world, read.Options{})
		if err != nil {
			return nil, err
		}
		if unseen, err = withoutEvents(ctx, r, unseen); err != nil {
			return nil, err
		}
		stretches, sources, err := stretch.Find(ctx, r, ecs.Selection{Entities: slices.Concat(o.Entities, aliases), Descendants: o.Descendants, Only: o.Only}, unfinished)
		if warnings[world] = nil; len(sources) > 0 {
			warnings[world] = []string{fmt.Sprintf("an upgrade split it from %q, whose earlier values are not erased", sources)}
		}
		return stretches, err
	}
	job.Cleaned = func(ctx context.Context, plan erase.Plan, worlds []string) error {
		return rebuildProjected(ctx, store, worlds, plan.Texts)
	}
	found, err := private.LogOf(log).Erase(ctx, job)
	var kept []private.Projected
	if err == nil {
		kept, err = private.ListProjected(ctx, store)
	}
	for i := 0; i < len(found) && err == nil; i++ {
		result := resultOf(found[i])
		result.Warnings, result.Projected = warnings[result.World], schemasOf(kept, result.World)
		for _, name := range found[i].Renamed {
			result.Warnings = append(result.Warnings, fmt.Sprintf("a text is part of the name of the component %q, so erasing it renames that component", name))
		}
		result.ReadModels, err = ownReadModels(ctx, store, result.World)
		if result.World == log.Name() && err == nil {
			var more []string
			more, err = orphanedTables(ctx, store, kept)
			result.Warnings = append(result.Warnings, more...)
		}
		results = append(results, result)
	}
	if err != nil {
		return nil, fmt.Errorf("erase from world %q: %w", log.Name(), err)
	}
	if i := slices.IndexFunc(results, EraseResult.heldData); i >= 0 && !results[i].Resumed {
		for _, id := range unseen {
			results[i].Warnings = append(results[i].Warnings, fmt.Sprintf("the history has no entity %q", id))
		}
	}
	return results, nil
}

// withoutEvents returns those of some entities that a world's history does not have. After an error it returns them all.
func withoutEvents(ctx context.Context, r *read.Reader, ids []string) ([]string, error) {
	left := slices.Clone(ids)
	for _, id := range ids {
		for _, err := range r.Log.History(ctx, r.World.First, r.World.Head, eventstore.HistoryQuery{Filter: eventstore.Filter{Entities: []string{id}}}) {
			if err != nil {
				return ids, err
			}
			left = slices.DeleteFunc(left, func(other string) bool { return other == id })
			break
		}
	}
	return left, nil
}
