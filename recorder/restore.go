package recorder

import (
	"context"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// RestoreOptions say what [Recorder.Restore] takes back.
type RestoreOptions struct {
	// To is the position to return to. Required.
	To ecs.Position
	// Selection limits the restore to a part of the world, named as in the head's
	// version. An entity is chosen if it matches then or now.
	Selection ecs.Selection
	// By, if set, undoes only what this actor did after To. Each value returns to
	// what it was before the actor's last unbroken run of changes to it, unless
	// anyone else has changed it since. The range must not span an upgrade.
	By string
}

// RestoreResult says what a restore changed and what it left.
type RestoreResult struct {
	Outcome
	// To is the tick that the position stood for.
	To ecs.Tick
	// Skipped lists, by entity and component, the actor's changes that stay.
	Skipped []Skip
	// Warnings lists the references that a partial restore breaks or duplicates.
	Warnings []Warning
}

// Skip is a value that a restore by actor left alone, because someone else
// changed it afterwards.
type Skip struct {
	Entity    string // "" for a resource
	Component string
	Actor     string   // who changed it last; "" if the event names nobody
	Tick      ecs.Tick // when
}

// Restore appends the way back to an earlier state, upcast to the present
// version, as one commit of kind restore whose meta records the options. Nothing
// is erased, so another restore undoes it. If nothing differs, nothing is written.
//
// A running game calls it between ticks, applies the result's Changes to its own
// world, and goes on from [Recorder.NextTick]. What it has handed over since its last
// commit counts as the present, and is stored at the front of this one. Earlier ticks
// must have been confirmed. Restore returns once the commit is durable.
//
// If only that wait fails, as when ctx ends in an outage, the tick stays committed and
// the result comes with the error. So apply its Changes whenever it is marked Written.
func (r *Recorder) Restore(ctx context.Context, opts RestoreOptions) (RestoreResult, error) {
	site, err := r.site(ctx)
	if err != nil {
		return RestoreResult{}, fmt.Errorf("restore: %w", err)
	}
	return site.restore(ctx, opts)
}

// Restore is [Recorder.Restore] without the writing.
func (d *DryRun) Restore(ctx context.Context, opts RestoreOptions) (RestoreResult, error) {
	site, err := d.site(ctx)
	if err != nil {
		return RestoreResult{}, fmt.Errorf("restore: %w", err)
	}
	return site.restore(ctx, opts)
}

func (s *site) restore(ctx context.Context, opts RestoreOptions) (RestoreResult, error) {
	result, err := s.planRestore(ctx, opts)
	if err == nil {
		result.Outcome, err = s.finish(ctx, ecs.KindRestore, result.Changes, restoreMeta(opts, result.To))
	}
	if err == nil {
		return result, nil
	}
	if !result.Written {
		result = RestoreResult{}
	}
	return result, fmt.Errorf("restore: %w", err)
}

func (s *site) planRestore(ctx context.Context, opts RestoreOptions) (result RestoreResult, err error) {
	if chosen := opts.Selection; (chosen.Descendants || chosen.WithRefs) && len(chosen.Entities) == 0 {
		return result, invalid("--descendants and --with-refs widen the entities named with --entity, and none is named")
	}
	sel, err := selector.New(opts.Selection, s.schema)
	if err != nil {
		return result, err
	}
	if opts.To == (ecs.Position{}) {
		return result, invalid("RestoreOptions.To is not set; name the position to return to")
	}
	then, err := s.log.Resolve(ctx, opts.To)
	if err != nil {
		return result, err
	}
	result.To = min(then.Tick, s.head) // a live writer may have moved on since a dry run began
	if opts.By == "" {
		result.Changes, err = s.wayBack(ctx, result.To, sel)
	} else {
		result.Changes, result.Skipped, err = s.undo(ctx, then, opts.By, sel)
	}
	if err == nil && (opts.By != "" || !sel.Everything()) {
		result.Warnings, err = s.checkRefs(ctx, result.To, result.Changes)
	}
	return result, err
}

func (s *site) wayBack(ctx context.Context, to ecs.Tick, sel *selector.Selector) ([]ecs.Change, error) {
	var entities []string
	if named := sel.Named(); !named.All() && !sel.Widens() {
		entities = append(named.IDs(), "")
	}
	past, err := s.past(ctx, to, entities)
	if err != nil {
		return nil, err
	}
	return sel.Diff(ctx, s.state, past)
}

// past returns some entities, or with nil all, as they were at a tick, in the present version.
func (s *site) past(ctx context.Context, tick ecs.Tick, entities []string) (*ecs.State, error) {
	written, err := s.log.State(ctx, ecs.AtTick(tick), eventstore.Filter{Entities: entities})
	if err != nil {
		return nil, err
	}
	return s.schema.State(ctx, written, s.state.Version)
}

// restoreRequest is the meta of a restore. Its keys are the names of worldctl's flags.
type restoreRequest struct {
	To          string   `json:"to"`
	Tick        ecs.Tick `json:"tick"`
	By          string   `json:"by,omitempty"`
	Entities    []string `json:"entity,omitempty"`
	Descendants bool     `json:"descendants,omitempty"`
	WithRefs    bool     `json:"with-refs,omitempty"`
	With        []string `json:"with,omitempty"`
	Where       string   `json:"where,omitempty"`
	Only        []string `json:"only,omitempty"`
	Without     []string `json:"without,omitempty"`
	Resources   []string `json:"resource,omitempty"`
}

func restoreMeta(opts RestoreOptions, tick ecs.Tick) restoreRequest {
	sel := opts.Selection
	return restoreRequest{
		To: opts.To.String(), Tick: tick, By: opts.By,
		Entities: sel.Entities, Descendants: sel.Descendants, WithRefs: sel.WithRefs,
		With: sel.With, Where: sel.Where, Only: sel.Only, Without: sel.Without, Resources: sel.Resources,
	}
}
