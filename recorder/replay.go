package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/internal/private"
	"github.com/worldstore/worldstore/internal/read/selector"
	"github.com/worldstore/worldstore/upcast"
)

// LoadFunc starts a fresh game from what rec holds, just as it does after [Open],
// and returns the function that steps it.
type LoadFunc func(rec *Recorder) (StepFunc, error)

// StepFunc plays one tick with the given inputs and hands its changes to the
// recorder that the game was loaded from. It need not commit the tick.
type StepFunc func(tick ecs.Tick, inputs ecs.Value) error

// ReplayOptions says what to replay. The zero value checks the whole history of a game at version 1.
type ReplayOptions struct {
	// From is the tick that the game is loaded at. Default: the first.
	From ecs.Position
	// To is the last tick to play. Default: the head.
	To ecs.Position
	// Schema is the game's, as in [Config]. Older ticks are upcast to be compared.
	Schema *upcast.Schema
	// Partial and IDPrefix are the game's, as in [Config]. A partial game starts with
	// nothing loaded, and sees the same loads if it calls [Recorder.Load] for the same
	// inputs. When a [Recorder.StartLoad] arrived is not recorded, so that is refused.
	Partial  bool
	IDPrefix string
	// Fork names a new world, a fork at From, to record the replay in. The replay
	// then goes on to the end, however much it differs.
	Fork string
}

// ReplayResult says how a replay went.
type ReplayResult struct {
	// From is the tick that the game was loaded at, and To the last one reached.
	From, To ecs.Tick
	// Steps is the number of ticks that the game played.
	Steps int
	// Divergence is the first difference from the record, or nil if there is none.
	Divergence *Divergence
}

// Replay loads the game at a stored tick, steps it once for each later tick with
// the recorded inputs, and compares the state with the record. A difference means
// that the game keeps state outside its components, is not deterministic, or has
// new logic. It is reported in the result, not as an error.
//
// The world is only read, so it may have a live writer. At a restore, a merge, an upgrade
// or the arrival of a transfer the game is not stepped: the recorded changes are applied, and load
// is called again. The SQL of a [Recorder.CommitTx] is never run. After an
// error, a fork keeps the ticks that were played.
func Replay(ctx context.Context, store *eventstore.Store, world string, load LoadFunc, opts ReplayOptions) (_ ReplayResult, err error) {
	defer wrap(&err, "replay world %q", world)
	p := replay{store: store, world: world, opts: opts, load: load, suspects: map[delta.Key]bool{}, arrivals: map[ecs.Tick]bool{}}
	if err = p.run(ctx); p.rec != nil {
		err = cmp.Or(err, p.rec.Close(ctx)) // closing again does nothing
	}
	return p.result, err
}

type replay struct {
	store *eventstore.Store
	world string
	opts  ReplayOptions
	load  LoadFunc

	log      *eventstore.Log
	record   *selector.View // what was recorded, in the game's version
	rec      *Recorder      // what the game does now
	step     StepFunc
	suspects map[delta.Key]bool // values that may differ, and have to be compared
	arrivals map[ecs.Tick]bool  // the ticks that took a transfer in
	result   ReplayResult
}

func (p *replay) run(ctx context.Context) error {
	from, to, err := p.open(ctx)
	if err != nil {
		return err
	}
	p.result.From, p.result.To = from.Tick, from.Tick
	crossings, err := private.LogOf(p.log).Crossings(ctx, from.Tick)
	if err != nil {
		return err
	}
	for _, c := range crossings {
		p.arrivals[c.Tick] = len(c.Arrived) > 0
	}
	if p.opts.Fork != "" {
		if _, err := p.log.Fork(ctx, p.opts.Fork, ecs.AtTick(from.Tick)); err != nil {
			return err
		}
	}
	if err := p.start(ctx, from.Tick); err != nil || from.Tick == to.Tick {
		return err
	}
	for commit, err := range p.log.Commits(ctx, from.Tick+1, to.Tick) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if commit.Kind == ecs.KindBase { // a prune has overtaken the replay, and this tick's own events are gone
			return &eventstore.RangeError{World: p.world, Position: ecs.AtTick(p.result.To), First: commit.Tick, Head: to.Tick, Pruned: true}
		}
		if commit.Kind.Thinned() {
			return cmp.Or(private.LogOf(p.log).CheckUnthinned(ctx, p.result.To, commit.Tick), eventstore.ErrThinned)
		}
		if err := p.play(ctx, commit); err != nil {
			return fmt.Errorf("tick %d: %w", commit.Tick, err)
		}
		p.result.To = commit.Tick
		if p.result.Divergence != nil && p.opts.Fork == "" {
			break
		}
	}
	return nil
}

// open finds the range, and loads the record at its start.
func (p *replay) open(ctx context.Context) (from, to eventstore.Header, err error) {
	if p.log, err = p.store.Log(ctx, p.world); err != nil {
		return from, to, err
	}
	if from, err = p.log.ResolveExact(ctx, cmp.Or(p.opts.From, ecs.First())); err != nil {
		return from, to, err
	}
	if to, err = p.log.ResolveExact(ctx, p.opts.To); err != nil {
		return from, to, err
	}
	if to.Tick < from.Tick {
		return from, to, invalid("a game cannot be stepped backwards, from tick %d to %d", from.Tick, to.Tick)
	}
	if err := cmp.Or(private.LogOf(p.log).CheckUnthinned(ctx, from.Tick, to.Tick), p.opts.Schema.Check(nil, to.Version)); err != nil {
		return from, to, err
	}
	state, err := p.log.State(ctx, ecs.AtTick(from.Tick), eventstore.Filter{})
	if err != nil {
		return from, to, err
	}
	everything, err := selector.New(ecs.Selection{}, p.opts.Schema)
	if err != nil {
		return from, to, err
	}
	p.record, err = selector.NewView(ctx, state, everything, p.opts.Schema.Version())
	return from, to, err
}

// start gives the game a new recorder, on the fork or else on the record as it is at tick.
func (p *replay) start(ctx context.Context, tick ecs.Tick) error {
	cfg := Config{Schema: p.opts.Schema, MustExist: true, Window: 1, Partial: p.opts.Partial, IDPrefix: p.opts.IDPrefix}
	var err error
	if p.opts.Fork != "" {
		p.rec, err = Open(ctx, p.store, p.opts.Fork, cfg)
	} else {
		p.rec, err = p.scratch(ctx, tick, cfg)
	}
	if err != nil {
		return err
	}
	p.rec.replaying = true
	if p.step, err = p.load(p.rec); err == nil && p.step == nil {
		err = errors.New("it returned no step function")
	}
	if err != nil {
		return fmt.Errorf("load the game at tick %d: %w", tick, err)
	}
	return nil
}

// scratch returns a recorder that stores nothing.
func (p *replay) scratch(ctx context.Context, tick ecs.Tick, cfg Config) (*Recorder, error) {
	header, err := p.log.Resolve(ctx, ecs.AtTick(tick))
	if err != nil {
		return nil, err
	}
	if cfg, err = cfg.withDefaults(p.store.Logger()); err != nil {
		return nil, err
	}
	r := newRecorder(p.store, p.world, cfg)
	r.schema = cfg.Schema
	state := p.record.State().Clone()
	state.Tick, state.Version = tick, cfg.Schema.Version()
	r.startAt(state, header.LastID)
	for id := range state.All() {
		r.noteID(id) // a step may have made it
	}
	if t := r.timeline; cfg.Partial { // the state stands for a log that never moves on
		t.state = resourcesOf(state)
		t.residents.durable = func() ecs.Tick { return tick }
		t.residents.fetch = func(ctx context.Context, selection ecs.Selection) (*ecs.State, error) {
			chooser, err := selector.New(selection, cfg.Schema)
			if err != nil {
				return nil, err
			}
			part, err := chooser.Select(ctx, state)
			if part == state {
				part = state.Clone()
			}
			return part, err
		}
	}
	r.startSending(discard)
	return r, r.passPrefixedIDs(ctx)
}

// discard is the [storeFunc] that stores nothing.
func discard(_ context.Context, batch []eventstore.Entry, _ []txFunc) (ecs.Tick, error) {
	return batch[len(batch)-1].Tick, nil
}

// play repeats one recorded commit.
func (p *replay) play(ctx context.Context, commit ecs.Commit) error {
	if err := p.checkMerge(ctx, commit); err != nil {
		return err
	}
	recorded, err := p.record.Apply(ctx, commit)
	if err != nil {
		return err
	}
	r := p.rec
	switch {
	case commit.Kind != ecs.KindTick || p.arrivals[commit.Tick]:
		return p.reload(ctx, recorded.Commit)
	case commit.Meta == samplesMeta:
		commit.Version, commit.Events = r.schema.Version(), nil
		_, err = r.Write(ctx, ecs.Line{Commit: commit})
	default:
		r.inputs, r.meta = commit.Inputs, commit.Meta
		if err = p.step(commit.Tick, commit.Inputs); err == nil && r.head.tick < commit.Tick {
			err = r.Commit(ctx, commit.Tick)
		}
		p.result.Steps++
	}
	if err != nil {
		return err
	}
	if r.head.tick != commit.Tick {
		return invalid("the game committed tick %d instead", r.head.tick)
	}
	if p.result.Divergence != nil {
		return nil
	}
	return p.compare(ctx, recorded.Events, commit.Meta == samplesMeta)
}

// checkMerge refuses a recorded merge that would fuse one of its new entities with one that the fork has spawned.
func (p *replay) checkMerge(ctx context.Context, commit ecs.Commit) error {
	if commit.Kind != ecs.KindMerge && !p.arrivals[commit.Tick] || p.opts.Fork == "" {
		return nil
	}
	if err := p.rec.drain(ctx); err != nil {
		return err
	}
	if err := p.rec.timeline.hold(ctx, entitiesOf(commit.Events)); err != nil {
		return err
	}
	for _, e := range commit.Events {
		if e.Entity != "" && p.record.State().Components(e.Entity) == nil && p.rec.timeline.state.Components(e.Entity) != nil {
			return fmt.Errorf("%w: the recorded merge adds entity %q, and the replayed game has given that id to another; "+
				"the fork ends before this tick, so merge the save into it with new ids", eventstore.ErrConflict, e.Entity)
		}
	}
	return nil
}

// reload takes over a commit that the game did not make, and starts the game again after it.
func (p *replay) reload(ctx context.Context, commit ecs.Commit) error {
	if p.opts.Fork != "" {
		header, err := p.log.Resolve(ctx, ecs.AtTick(commit.Tick))
		if err != nil {
			return err
		}
		p.rec.ReserveIDs(header.LastID)
		commit.Version = p.rec.schema.Version()
		if _, err := p.rec.Write(ctx, ecs.Line{Commit: commit}); err != nil {
			return err
		}
	}
	clear(p.suspects)
	if err := p.rec.Close(ctx); err != nil {
		return err
	}
	return p.start(ctx, commit.Tick)
}

// compare looks at every value that the record or the game changed in the newest tick.
func (p *replay) compare(ctx context.Context, recorded []ecs.Event, exact bool) error {
	r := p.rec
	if err := r.drain(ctx); err != nil {
		return err
	}
	t := r.timeline
	for _, e := range t.recent[len(t.recent)-1].Events {
		p.suspects[delta.KeyOf(e)] = false
	}
	for _, e := range recorded {
		p.suspects[delta.KeyOf(e)] = true
	}
	var ids []string
	for at := range p.suspects {
		ids = append(ids, at.Entity)
	}
	if err := t.hold(ctx, slices.Values(ids)); err != nil {
		return err
	}
	var differing []delta.Key
	for at, wasRecorded := range p.suspects {
		want, got := p.record.State().Value(at.Entity, at.Component), t.state.Value(at.Entity, at.Component)
		// Between samples the record says nothing about a value, except that it exists.
		sample := t.sampler[tableNameOf(at.Entity, at.Component)]
		if sample != nil && !exact && !wasRecorded && want != "" && got != "" && !sample.due(p.result.To, r.head.tick) {
			continue
		}
		delete(p.suspects, at)
		if h := r.tableOf(at.Entity, at.Component); !want.Equal(got) && (h == nil || !h.ignored()) {
			differing = append(differing, at)
		}
	}
	if len(differing) > 0 {
		first := slices.MinFunc(differing, delta.Key.Compare)
		d := Divergence{Tick: r.head.tick, Entity: first.Entity, Component: first.Component}
		d.Field, d.Recorded, d.Replayed = firstDifference("",
			p.record.State().Value(d.Entity, d.Component), t.state.Value(d.Entity, d.Component))
		p.result.Divergence = &d
	}
	return nil
}
