package savefile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/upcast"
)

const (
	importBufferBytes = 16 << 20
	importPatience    = 15 * time.Second
	// grace is how long an import that was cancelled goes on storing the ticks that it has read.
	grace = 3 * time.Second
)

// ImportOptions says how to read a recording and how to write it.
type ImportOptions struct {
	ReadOptions
	// Recorder configures the writer that [Import] opens. A nil Schema means the
	// file's, if it is newer than the world's, and else the world's. BufferBytes
	// defaults to 16 MiB and Patience to 15 s.
	Recorder recorder.Config
	// After, if set, is the head that the sender last saw. New ticks are then
	// refused with [eventstore.ErrConflict] if anything but the recording's own
	// earlier lines has been written since. So is a recording that is stored
	// already, if a restore, a merge or an upgrade has followed it.
	After *ecs.Tick
	// Progress, if set, is called after each line with what is durable so far.
	Progress func(ImportResult)
}

// logPanic logs the stack behind err if it is a panic of the input's Read, which runs on a goroutine of ours.
func (o *ImportOptions) logPanic(err error) error {
	if _, reading := errors.AsType[*Error](err); !reading || o.Recorder.Logger == nil {
		return err
	}
	return panics.Log(o.Recorder.Logger, err)
}

// ImportResult says what an import has made durable.
type ImportResult struct {
	World string
	// Head is the world's newest tick, unless Empty is set.
	Head  ecs.Tick
	Empty bool
	// Ticks and Events count what this import wrote.
	Ticks, Events int64
	// Skipped counts the lines that were stored already.
	Skipped int64
	// Seen is, with [ImportOptions.After], the newest tick that the sender knows:
	// that one, or the last of its lines that is stored. After a conflict, the
	// commits that follow it are what the sender has missed.
	Seen ecs.Tick
}

// Import appends a recording to a world, creating it if need be, and returns once
// all of it is durable. Ticks from a slow reader become durable as they arrive.
// The header's schema and tags are stored too; a tag that the world has stays put.
//
// Whatever stops an import, the whole ticks before it stay. The result is then
// still valid, and the error says what the head is. Lines that are stored already
// are skipped, so running the import again resumes it; a line that differs from
// the stored one is an [eventstore.ErrConflict]. [recorder.Recorder.Write] has the
// rules for versions. A partial recording may only create a world, or resume doing so.
func Import(ctx context.Context, store *eventstore.Store, world string, r io.Reader, opts ImportOptions) (ImportResult, error) {
	reader, err := NewReader(ctx, r, opts.ReadOptions)
	if err != nil {
		return untouched(ctx, store, world, opts.logPanic(err))
	}
	defer reader.Close()
	cfg := opts.Recorder
	cfg.UseStoredSchema, cfg.FailWhenFull, cfg.MaxUnconfirmed = true, false, 0
	cfg.BufferBytes = cmp.Or(cfg.BufferBytes, importBufferBytes)
	cfg.Patience = cmp.Or(cfg.Patience, importPatience)
	rec, err := recorder.Open(ctx, store, world, cfg)
	if err != nil {
		return untouched(ctx, store, world, err)
	}
	im := newImporter(rec, opts)
	err = im.run(ctx, reader)
	if err == nil && cfg.Schema != nil && im.result().Ticks == 0 {
		// No commit has carried the schema to the store.
		err = rec.SetSchema(ctx, cfg.Schema, cfg.CorrectSchema)
	}
	return im.finish(ctx, err, rec.Close)
}

// ImportTo is [Import] through a recorder that the caller has opened, and which
// it leaves open. Of opts.Recorder it uses only CorrectSchema, and Schema as the
// sign that the file's is not wanted.
func ImportTo(ctx context.Context, rec *recorder.Recorder, r io.Reader, opts ImportOptions) (ImportResult, error) {
	// Earlier ticks must not be counted as this import's.
	err := rec.Flush(ctx)
	im := newImporter(rec, opts)
	if err == nil {
		var reader *Reader
		if reader, err = NewReader(ctx, r, opts.ReadOptions); err == nil {
			defer reader.Close()
			err = im.run(ctx, reader)
		}
	}
	return im.finish(ctx, err, rec.Flush)
}

// untouched reports an import that failed before it could write.
func untouched(ctx context.Context, store *eventstore.Store, name string, cause error) (ImportResult, error) {
	result := ImportResult{World: name, Empty: true}
	if log, err := store.Log(ctx, name); err == nil {
		if world, err := log.World(ctx); err == nil && !world.Empty {
			result.Head, result.Empty = world.Head, false
		}
	}
	return result, result.explain(cause)
}

// explain adds to an error where it leaves the world.
func (r ImportResult) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case r.Empty, r.Ticks == 0 && errors.Is(err, eventstore.ErrConflict):
		return fmt.Errorf("%w; nothing was imported", err)
	case errors.Is(err, eventstore.ErrConflict):
		// It names the head already, and the same input would only meet it again.
		return fmt.Errorf("%w; this import had stored %s", err, r.ticks())
	case r.Ticks == 0:
		return fmt.Errorf("%w; nothing was imported, and the head of world %q is still tick %d", err, r.World, r.Head)
	}
	return fmt.Errorf("%w; the head of world %q is now tick %d, and running the import again resumes from there", err, r.World, r.Head)
}

func (r ImportResult) ticks() string {
	if r.Ticks == 1 {
		return "1 tick"
	}
	return fmt.Sprint(r.Ticks, " ticks")
}

// importer is one run of an import.
type importer struct {
	rec     *recorder.Recorder
	opts    ImportOptions
	before  recorder.Stats
	skipped int64
	seen    ecs.Tick // see [ImportResult.Seen]
}

func newImporter(rec *recorder.Recorder, opts ImportOptions) *importer {
	im := &importer{rec: rec, opts: opts, before: rec.Stats()}
	if opts.After != nil {
		im.seen = *opts.After
	}
	return im
}

func (im *importer) result() ImportResult {
	now := im.rec.Stats()
	return ImportResult{
		World: im.rec.Log().Name(), Head: max(now.Durable, 0), Empty: now.Durable < 0,
		Ticks: now.Ticks - im.before.Ticks, Events: now.Events - im.before.Events, Skipped: im.skipped, Seen: im.seen,
	}
}

// finish stores what was read before err, even if that is the end of ctx.
func (im *importer) finish(ctx context.Context, err error, flush func(context.Context) error) (ImportResult, error) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
	failure := im.rec.Err()
	err = im.opts.logPanic(err)
	if flushErr := flush(lingering); err == nil {
		err = flushErr
	} else if flushErr != nil && (failure == nil || !errors.Is(err, failure)) {
		err = fmt.Errorf("%w; and then: %w", err, flushErr)
	}
	result := im.result()
	if im.opts.After != nil && im.seen > *im.opts.After && result.Ticks == 0 && errors.Is(err, eventstore.ErrConflict) {
		return result, fmt.Errorf("%w; tick %d is stored, by an earlier try", err, im.seen)
	}
	if errors.Is(err, eventstore.ErrFenced) {
		return result, fmt.Errorf("%w; this import had stored %s", err, result.ticks())
	}
	if errors.Is(err, eventstore.ErrUnavailable) {
		// A commit in doubt may have landed.
		return result, fmt.Errorf("%w; this import had stored %s for certain, and running it again resumes", err, result.ticks())
	}
	return result, result.explain(err)
}

func (im *importer) run(ctx context.Context, reader *Reader) error {
	var first, last ecs.Tick
	started, unchecked := false, false
	times := timeCheck{notify: im.opts.notify}
	for line, err := range reader.Lines() {
		if err != nil {
			return err
		}
		err = im.checkAfter(line.Tick)
		if err == nil && !started {
			first, started = line.Tick, true
			err = im.begin(ctx, reader.Header(), &line)
		}
		var written recorder.Written
		if err == nil {
			written, err = im.rec.Write(ctx, line)
		}
		if err != nil {
			if im.rec.Err() != nil || ctx.Err() != nil {
				return err // The line is not the cause.
			}
			return &Error{Name: reader.name, Line: reader.at, Err: err}
		}
		if written.Unchecked && !unchecked {
			unchecked = true
			im.opts.notify(fmt.Sprintf("tick %d has been thinned or erased, so its line and others like it are skipped without being compared", line.Tick))
		}
		if last = max(last, line.Tick); written.Skipped {
			im.skipped++
		} else {
			times.check(line.Tick, line.Time)
		}
		if im.opts.After != nil {
			im.seen = max(im.seen, line.Tick)
		}
		if im.opts.Progress != nil {
			im.opts.Progress(im.result())
		}
	}
	if err := im.rec.Flush(ctx); err != nil {
		return err
	}
	if err := im.checkNoEditSince(ctx); err != nil {
		return err
	}
	if err := im.storeTags(ctx, reader.Header().Tags, first, last); err != nil {
		return &Error{Name: reader.name, Err: err}
	}
	return nil
}

// checkAfter refuses a new tick unless the sender has seen the head, perhaps by resending
// the lines up to it. A sender that is ahead of a rewound world stays so, whatever it resends.
func (im *importer) checkAfter(tick ecs.Tick) error {
	if im.opts.After == nil {
		return nil
	}
	switch head := im.rec.Stats().Head; {
	case im.seen == head, tick <= head:
		return nil
	case head < 0:
		return fmt.Errorf("%w: tick %d was to follow tick %d, but the world has no ticks", eventstore.ErrConflict, tick, im.seen)
	case im.seen < 0:
		return fmt.Errorf("%w: tick %d was to start a new world, but the head is %d", eventstore.ErrConflict, tick, head)
	default:
		return fmt.Errorf("%w: tick %d was to follow tick %d, but the head is %d", eventstore.ErrConflict, tick, im.seen, head)
	}
}

// checkNoEditSince keeps a sender from taking an operator's tick, which the result
// would give as the head, for its own. Plain ticks may well be its own later ones.
func (im *importer) checkNoEditSince(ctx context.Context) error {
	seen, head := im.seen, im.rec.Stats().Head
	if im.opts.After == nil || seen >= head {
		return nil
	}
	for h, err := range im.rec.Log().Headers(ctx, seen+1, head) {
		if err != nil {
			return err
		}
		if h.Kind != ecs.KindTick && h.Kind != ecs.KindBase && !h.Kind.Thinned() {
			return fmt.Errorf("%w: the %s at tick %d has followed tick %d", eventstore.ErrConflict, h.Kind, h.Tick, seen)
		}
	}
	return nil
}

// begin applies the header, and may rewrite the first line by it.
func (im *importer) begin(ctx context.Context, header Header, line *ecs.Line) error {
	head := im.rec.Stats().Head
	if header.Partial && head >= 0 {
		if err := im.checkResumed(ctx, *line); err != nil {
			return err
		}
	}
	if header.Schema != "" && im.opts.Recorder.Schema == nil {
		schema, err := upcast.FromDocument(header.Schema)
		if err == nil && (im.rec.Schema() == nil || schema.Version() > im.rec.Schema().Version()) {
			err = im.rec.SetSchema(ctx, schema, im.opts.Recorder.CorrectSchema)
		}
		if err != nil {
			return fmt.Errorf("the header's schema: %w", err)
		}
	}
	im.rec.ReserveIDs(header.LastID)
	// A jq program may have made the frame something that those events never led to.
	if line.Frame == nil || len(header.FirstEvents) == 0 || im.opts.JQ != "" || line.Tick <= head {
		return nil
	}
	return im.frameToDelta(ctx, line, header.FirstEvents, head)
}

// frameToDelta rewrites an opening frame as the events of its tick, which name
// their actors, followed by whatever else it takes to get from the head to that frame.
func (im *importer) frameToDelta(ctx context.Context, line *ecs.Line, events []ecs.Event, head ecs.Tick) (err error) {
	state := ecs.NewState(line.Frame.Len())
	if head >= 0 {
		if state, err = im.rec.Log().State(ctx, ecs.AtTick(head), eventstore.Filter{}); err != nil {
			return err
		}
		if line.Version < state.Version {
			return nil // Only a frame can be upcast.
		}
		line.Upgraded = line.Version > state.Version
	}
	state.Apply(ecs.Commit{Events: events})
	rest := delta.Of(ecs.Diff(state, line.Frame), "").Events
	for i := range rest {
		rest[i].Actor = line.Actors[rest[i].Entity]
	}
	line.Events, line.Frame, line.Actors = slices.Concat(events, rest), nil, nil
	return nil
}

// checkResumed refuses a partial recording unless the world began with its first line.
func (im *importer) checkResumed(ctx context.Context, line ecs.Line) error {
	world, err := im.rec.Log().World(ctx)
	if err != nil {
		return err
	}
	if world.First == line.Tick {
		if _, err := im.rec.Write(ctx, line); !errors.Is(err, eventstore.ErrConflict) {
			return err
		}
	}
	return fmt.Errorf("%w: the file is partial, so importing it would remove the rest of world %q; merge it, or import it as a new world",
		ecs.ErrInvalid, world.Name)
}

func (im *importer) storeTags(ctx context.Context, tags map[string]ecs.Tick, first, last ecs.Tick) error {
	if len(tags) == 0 {
		return nil
	}
	existing, err := im.rec.Log().Tags(ctx)
	if err != nil {
		return err
	}
	stored := make(map[string]ecs.Tick, len(existing))
	for _, tag := range existing {
		stored[tag.Name] = tag.Tick
	}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		switch at, exists := stored[name]; {
		case exists && at == tags[name]:
		case exists:
			im.opts.notify(fmt.Sprintf("the tag %q stays at tick %d, though the file has it at %d", name, at, tags[name]))
		case tags[name] < first || tags[name] > last:
			im.opts.notify(fmt.Sprintf("skipped the tag %q, since the file has no tick %d", name, tags[name]))
		default:
			if _, err := im.rec.Log().Tag(ctx, name, ecs.AtTick(tags[name]), eventstore.TagOptions{}); err != nil {
				return fmt.Errorf("the header's tag %q: %w", name, err)
			}
		}
	}
	return nil
}
