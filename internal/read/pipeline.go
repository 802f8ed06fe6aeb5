package read

import (
	"cmp"
	"context"
	"fmt"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/read/selector"
)

// Pipeline turns consecutive as-written commits into what its reader shows. Unless
// it is told to [Pipeline.Release] it, it keeps the state. It is not safe for concurrent use.
type Pipeline struct {
	// Stale is set once the pipeline is half changed, by a failure. It must then be replaced.
	Stale bool

	reader   *Reader
	wanted   valueTest      // a feed's commits are whole, but the view may hold only a part of the world
	view     *selector.View // nil when no state is kept
	released bool
	version  int // of the last line
}

// Pipeline loads the state at a tick, and returns a pipeline for the commits after it.
func (r *Reader) Pipeline(ctx context.Context, tick ecs.Tick) (*Pipeline, error) {
	written, err := r.Log.State(ctx, ecs.AtTick(tick), r.streamFilter())
	if err != nil {
		return nil, err
	}
	return r.PipelineFrom(ctx, written)
}

// PipelineFrom returns a pipeline that starts at an as-written state, which it takes over.
func (r *Reader) PipelineFrom(ctx context.Context, written *ecs.State) (p *Pipeline, err error) {
	if err := r.CheckVersion(written.Tick, written.Version); err != nil {
		return nil, err
	}
	p = &Pipeline{reader: r, wanted: testOf(r.streamFilter()), version: max(r.Version, written.Version)}
	p.view, err = selector.NewView(ctx, written, r.Selector, r.Version)
	return p, err
}

// NeedsState reports whether commits of a version can be shown only with the state before them.
func (r *Reader) NeedsState(written int) bool { return r.Selector.Dynamic() || r.upcasts(written) }

// Stateless returns a pipeline that has loaded nothing, for a version that does not [Reader.NeedsState].
func (r *Reader) Stateless(version int) *Pipeline { return &Pipeline{reader: r, version: version} }

// State returns what the pipeline shows. It is the pipeline's own, and changes with it.
func (p *Pipeline) State() *ecs.State { return p.view.State() }

// Release says that the caller wants only lines from now on, none in an older version. The pipeline
// lets go of its state as soon as it can do without, and then costs next to nothing.
func (p *Pipeline) Release() {
	if p.released = true; p.view != nil && !p.reader.NeedsState(p.view.Written().Version) {
		p.view = nil
	}
}

// TakeState returns the state for the caller to keep, and calls [Pipeline.Release]. It copies only if it must.
func (p *Pipeline) TakeState() *ecs.State {
	state := p.State()
	if p.Release(); p.view != nil {
		return state.Clone()
	}
	return state
}

// Apply shows the next commit. With no state kept, the result has only its line.
func (p *Pipeline) Apply(ctx context.Context, c ecs.Commit) (out selector.Output, err error) {
	if err := p.reader.CheckVersion(c.Tick, c.Version); err != nil {
		return out, err
	}
	if p.view == nil {
		if sel := p.reader.Selector; !sel.Everything() {
			c.Events = valueTest(sel.KeepsNamed).events(c.Events)
		}
		out.Commit, out.Upgraded, p.version = c, c.Version > p.version, c.Version
		return out, nil
	}
	c.Events = p.wanted.events(c.Events)
	if out, err = p.view.Apply(ctx, c); err != nil {
		p.Stale = true
		return out, fmt.Errorf("tick %d of world %q: %w", c.Tick, p.reader.World.Name, err)
	}
	if p.version = out.Version; p.released {
		p.Release()
	}
	return out, nil
}

// ForClip returns a reader of a fixed set of entities: those that match at any tick between two commits, in either order.
func (r *Reader) ForClip(ctx context.Context, first, last ecs.Commit) (_ *Reader, err error) {
	if last.Tick < first.Tick {
		first, last = last, first
	}
	r = r.Since(first.Version)
	clip, entities := r, r.Selector.Named()
	// Former ids are found from whole ones, so a prefix has to give way to the entities that have it.
	listed := r.Options.AsWritten && len(entities.Prefixes()) > 0 && r.steps.Reach(first.Version, r.World.Version).ChangesIDs()
	if r.Selector.Dynamic() || listed {
		if entities, err = r.everMatching(ctx, first, last, listed); err != nil {
			return nil, err
		}
	}
	if r.Options.AsWritten {
		if clip, err = r.withFormerNames(first.Version); err != nil {
			return nil, err
		}
		if entities, err = r.withFormerIDs(ctx, entities, first.Version); err != nil {
			return nil, err
		}
	}
	fixed := *clip
	fixed.Selector = clip.Selector.Fixed(entities)
	return &fixed, nil
}

// everMatching scans a range, reading only the components that decide which entities match.
// If listed, the set has no prefixes.
func (r *Reader) everMatching(ctx context.Context, first, last ecs.Commit, listed bool) (ever selector.Set, err error) {
	options := r.Options
	if options.AsWritten = false; listed {
		options.Selection.Where = cmp.Or(options.Selection.Where, "true")
	}
	options.Selection.Only, options.Selection.Without, options.Selection.Resources = nil, nil, nil
	if r, err = r.With(options); err != nil {
		return ever, err
	}
	r.Options.Selection.Only, _ = r.Selector.Deciding(r.Version) // narrows the filter, and leaves the selector as it is
	if err := r.CheckVersion(last.Tick, last.Version); err != nil {
		return ever, err
	}
	p, err := r.Pipeline(ctx, first.Tick)
	if err != nil {
		return ever, err
	}
	ever = p.view.AddEntered(selector.SetOf())
	for c, err := range r.Commits(ctx, first.Tick, last.Tick) {
		if err == nil {
			_, err = p.Apply(ctx, c.Commit)
		}
		if err != nil {
			return ever, err
		}
		ever = p.view.AddEntered(ever)
	}
	return ever, nil
}

// withFormerNames extends the chosen components with what versions since oldest have called them.
func (r *Reader) withFormerNames(oldest int) (*Reader, error) {
	options := r.Options
	latest, err := r.With(Options{Schema: options.Schema})
	if err != nil {
		return nil, err
	}
	for _, names := range []*[]string{&options.Selection.Only, &options.Selection.Without, &options.Selection.Resources} {
		*names = append(latest.Schema.FormerNames(*names, oldest, max(oldest, latest.Version)), *names...)
	}
	if !r.Selector.HasResources() { // so that whoever imports the clip can upcast it
		options.Selection.Resources = latest.steps.Reach(oldest, latest.Version).Resources
	}
	return r.With(options)
}
