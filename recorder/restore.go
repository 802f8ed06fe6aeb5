package recorder

import (
	"context"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder/internal/edit"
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
	// anyone else has changed it since. A change that a restore has taken back no
	// longer counts. The range must not span an upgrade.
	By string
	// Actors names more actors, who are undone together with By as if they were one.
	Actors []string
	// Until, if set, ends what is undone. The actors' later changes count as someone else's.
	Until ecs.Position
	// WholeTicks leaves alone each tick of which only a part could be undone.
	// Either way, such a tick gets a [PartialTick] warning.
	WholeTicks bool
}

// RestoreResult says what a restore changed and what it left.
type RestoreResult struct {
	Outcome
	// To is the tick that the position stood for.
	To ecs.Tick
	// Skipped lists, by entity and component, the changes that stay.
	Skipped []Skip
	// Warnings lists names that match nothing, ticks that are undone in part, and
	// the references that a partial restore breaks or duplicates.
	Warnings []Warning
}

// Skip is a value that a restore by actor left alone, because someone else
// changed it afterwards. Actor is one of those undone if the change that stays
// is after Until, or is kept by WholeTicks. Every restore also skips the entities
// that a transfer has taken or brought since, with the Actor [TransferActor].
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
//
// It fails with eventstore.ErrConflict while an erase is unfinished. An erase that
// begins just before the commit is stored keeps it out, and so stops the recorder.
func (r *Recorder) Restore(ctx context.Context, opts RestoreOptions) (RestoreResult, error) {
	return restore(ctx, r.edit, opts)
}

// Restore is [Recorder.Restore] without the writing.
func (d *DryRun) Restore(ctx context.Context, opts RestoreOptions) (RestoreResult, error) {
	return restore(ctx, d.edit, opts)
}

func restore(ctx context.Context, run editFunc, opts RestoreOptions) (RestoreResult, error) {
	plan, outcome, err := run(ctx, ecs.KindRestore, func(h edit.Head) (edit.Plan, error) { return h.Restore(ctx, edit.RestoreOptions(opts)) })
	result := RestoreResult{Outcome: outcome, To: plan.To, Warnings: warningsOf(plan)}
	for _, skip := range plan.Skipped {
		result.Skipped = append(result.Skipped, Skip(skip))
	}
	return result, err
}
