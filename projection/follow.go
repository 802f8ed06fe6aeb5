package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/read"
)

// Catchup says how a follower gets from where it starts to the head.
type Catchup int

// The ways to catch up.
const (
	CatchupTicks Catchup = iota // every commit since
	CatchupDelta                // one delta with the net change
	CatchupFrame                // a frame at the head
)

var catchupNames = []string{CatchupTicks: "ticks", CatchupDelta: "delta", CatchupFrame: "frame"}

// ParseCatchup reads "ticks", "delta" or "frame". The empty string is [CatchupTicks].
func ParseCatchup(text string) (Catchup, error) {
	i := slices.Index(catchupNames, text)
	if i < 0 && text != "" {
		return 0, fmt.Errorf("%w: catchup is %q; it can be ticks, delta or frame", ecs.ErrInvalid, text)
	}
	return Catchup(max(i, 0)), nil
}

// String returns the name that [ParseCatchup] reads.
func (c Catchup) String() string {
	if c < CatchupTicks || c > CatchupFrame {
		return fmt.Sprintf("Catchup(%d)", int(c))
	}
	return catchupNames[c]
}

// Resume describes the last line that a follower applied before it was cut off. Copy the fields from
// that line, and follow with the same [Options] as before.
type Resume struct {
	Tick ecs.Tick
	// Time tells that commit from another with the same tick, unless their times are equal too.
	// With neither Time nor ID, only [CatchupFrame] is sure to be right.
	Time time.Time
	// Version spares a frame when the world has been upgraded since. It may be zero.
	Version int
	// ID, as [FollowOptions.OnLine] gave it, tells that commit from every other: one made after
	// a rewind or a failover, or in a new world of the same name. It may be zero.
	ID eventstore.CommitID
}

// FollowOptions say where [Follow] starts and what it shows. The zero value starts with a frame of
// the whole world at its head.
type FollowOptions struct {
	// From is the position of the first frame. The default is the head.
	From ecs.Position
	// Resume, if set, replaces From: the caller already holds that state, and gets no first frame.
	Resume *Resume
	// Catchup says how to get from there to the head. With [CatchupFrame] the start makes no difference.
	Catchup Catchup

	Options

	// OnLine, if set, is called before each line is yielded, with the id of its commit for [Resume].
	OnLine func(eventstore.CommitID)
	// SharedFrames promises not to change a frame. Followers with equal options may then get the same
	// [ecs.State] instead of a copy each, for as long as one of them holds on to it. A shared frame
	// of 10,000 values or more may be up to five seconds behind the head; the commits since follow it.
	SharedFrames bool
}

// Follow yields a frame and then a delta for every commit, in order, with no gap or repeat, waiting
// for new ones until ctx ends, whose error it then yields. If the world has no commit yet it waits
// for the first. Entities enter and leave a selection as they start and cease to match it.
//
// A frame can also come later, and replaces all that the caller holds. It means that history is no
// longer what the caller saw: the world was rewound or replaced, data was erased, or a failover lost ticks. Unless the options
// fix a version, an upgrade of the world comes as a delta marked Upgraded, or as a frame at that
// tick to a follower that was upcasting or selects by references.
//
// Once started, Follow waits out a database outage, with a warning in the store's log. It ends with
// [eventstore.ErrNotFound] if the world is dropped, and with [eventstore.ErrPruned] if ticks that
// [CatchupTicks] still owes the caller are pruned; the other modes give a frame instead.
//
// The followers of a world on one store share one reader and one cached frame. A slow one holds no
// connection and a bounded number of commits, and delays nobody. Unless SharedFrames is set, a frame
// belongs to the caller. The Events of a delta are shared and must not be changed.
func Follow(ctx context.Context, store *eventstore.Store, world string, options FollowOptions) iter.Seq2[ecs.Line, error] {
	return func(yield func(ecs.Line, error) bool) {
		f := follower{
			loop:    read.Loop{Store: store, World: world, Options: read.Options(options.Options), Follow: true},
			options: options, yield: yield, from: cmp.Or(options.From, ecs.Head()), resume: options.Resume,
		}
		if err := f.run(ctx); err != nil {
			yield(ecs.Line{}, err)
		}
	}
}

// errStopped reports that the caller left the loop.
var errStopped = errors.New("stopped")

// follower is one call of [Follow].
type follower struct {
	loop    read.Loop
	options FollowOptions
	yield   func(ecs.Line, error) bool

	from     ecs.Position
	resume   *Resume            // what the caller holds; nil when it needs a frame at from
	world    eventstore.WorldID // of the last attempt
	caughtUp bool               // from here on every commit is owed, whatever Catchup says
	yielding bool               // the body of the caller's loop is running
}

func (f *follower) run(ctx context.Context) error {
	if c := f.options.Catchup; c < CatchupTicks || c > CatchupFrame {
		return fmt.Errorf("%w: FollowOptions.Catchup is %d", ecs.ErrInvalid, c)
	}
	if f.resume != nil && f.resume.Tick < 0 {
		return fmt.Errorf("%w: the tick to resume from is %d; ticks are 0 or more", ecs.ErrInvalid, f.resume.Tick)
	}
	if r := f.resume; r != nil && r.ID != (eventstore.CommitID{}) && r.ID.Tick != r.Tick {
		return fmt.Errorf("%w: the tick to resume from is %d, but its ID is of tick %d", ecs.ErrInvalid, r.Tick, r.ID.Tick)
	}
	return f.loop.Run(ctx, func(ctx context.Context, r *read.Reader) error {
		err := f.attempt(ctx, r)
		pruned := errors.Is(err, eventstore.ErrPruned)
		switch {
		case errors.Is(err, errStopped):
			return nil
		case read.HistoryReplaced(err), pruned && f.resume != nil && f.options.Catchup != CatchupTicks:
			f.startOver(ecs.Head())
			return read.ErrRestart
		case pruned && f.resume == nil && (f.from == ecs.Head() || f.from == ecs.First()):
			return read.TryLater(err) // a prune passed between finding the position and reading it
		}
		return err
	})
}

// startOver makes the next line a frame at a position.
func (f *follower) startOver(from ecs.Position) { f.from, f.resume = from, nil }

// attempt follows the world until something goes wrong.
func (f *follower) attempt(ctx context.Context, r *read.Reader) (err error) {
	defer func() {
		if f.yielding {
			return // Go forbids an iterator to recover from a panic in the loop's body
		}
		if value := recover(); value != nil {
			err = panics.Log(f.loop.Store.Logger(), &panics.Error{Value: value, Stack: debug.Stack()})
		}
	}()
	if f.world != (eventstore.WorldID{}) && f.world != r.World.ID {
		f.startOver(ecs.Head())
	}
	if f.world = r.World.ID; r.World.Empty {
		if f.resume != nil || f.from == ecs.Head() {
			f.startOver(ecs.First())
		}
		return r.AwaitFirstCommit(ctx)
	}
	live, err := r.Subscribe(ctx)
	if err != nil {
		return err
	}
	defer live.Close()
	start, err := f.locate(ctx, r, live.Head)
	if err != nil {
		return err
	}
	if r, err = f.chooseVersion(r.Since(start.Version), start); err != nil {
		return err
	}
	p, err := f.catchUp(ctx, r, live, start)
	if err != nil {
		return err
	}
	f.caughtUp = true
	// The world's schema, as this attempt read it, lacks the steps and references of a later version.
	needsSchema := !f.fixesVersion() && (r.Version != 0 || f.options.Selection.WithRefs)
	var batch []read.Commit
	for batch, err = range live.After(ctx, r, f.resume.Tick) {
		for _, c := range batch {
			if needsSchema && c.Version > r.World.Version {
				f.startOver(ecs.AtTick(c.Tick))
				return read.ErrRestart
			}
			out, err := p.Apply(ctx, c.Commit)
			if err == nil {
				err = f.send(ctx, out.Line, r.ID(c))
			}
			if err != nil {
				return err
			}
		}
	}
	return err
}

// locate finds the commit to start from. If the caller's is not in this history, that is the head.
func (f *follower) locate(ctx context.Context, r *read.Reader, head read.Commit) (read.Commit, error) {
	if f.options.Catchup == CatchupFrame && !f.caughtUp {
		f.startOver(ecs.Head())
	}
	if f.resume != nil {
		at, found, err := f.resume.find(ctx, r)
		if found || err != nil {
			return read.CommitOf(at), err
		}
		f.startOver(ecs.Head())
	}
	if f.from == ecs.Head() {
		return head, r.CheckVersion(head.Tick, head.Version)
	}
	at, err := r.Resolve(ctx, f.from)
	return read.CommitOf(at), err
}

// find looks for the commit in the reader's history.
func (held Resume) find(ctx context.Context, r *read.Reader) (at eventstore.Header, found bool, err error) {
	if held.ID.World != (eventstore.WorldID{}) {
		if found, err = r.Log.Holds(ctx, held.ID); !found {
			return at, false, err
		}
	}
	// Only its checksum can show that a state inside a thinned interval is the one that thinning left.
	if held.ID.Checksum == 0 {
		if _, err := r.Log.ResolveExact(ctx, ecs.AtTick(held.Tick)); errors.Is(err, eventstore.ErrThinned) {
			return at, false, nil
		}
	}
	at, err = r.Resolve(ctx, ecs.AtTick(held.Tick))
	if errors.Is(err, eventstore.ErrOutOfRange) && !errors.Is(err, eventstore.ErrPruned) {
		return at, false, nil
	}
	return at, held.Time.IsZero() || at.Tick == held.Tick && at.Time.Equal(held.Time), err
}

func (f *follower) fixesVersion() bool { return f.options.Schema != nil || f.options.Version != 0 }

// chooseVersion decides in which version to show what follows a commit. When that is not the version
// that the caller holds, it calls for a frame there.
func (f *follower) chooseVersion(r *read.Reader, start read.Commit) (*read.Reader, error) {
	if f.fixesVersion() {
		return r, nil
	}
	upgradedSince := start.Version < r.World.Version
	holds := func(version int) bool { return f.resume != nil && f.resume.Version == version }
	asWritten := f.options.AsWritten || !upgradedSince || holds(start.Version)
	if f.resume != nil && upgradedSince && !holds(r.Version) && (!asWritten || f.options.Selection.WithRefs) {
		f.startOver(ecs.AtTick(start.Tick))
	}
	if asWritten && !f.options.AsWritten {
		// From here on, the head's version is each commit's own.
		return r.With(read.Options{Selection: f.options.Selection, AsWritten: true})
	}
	return r, nil
}

// catchUp gives the caller what comes before the stream of commits. It leaves f.resume, and the
// pipeline that it returns, where that stream starts.
func (f *follower) catchUp(ctx context.Context, r *read.Reader, live *read.Subscription, at read.Commit) (p *read.Pipeline, err error) {
	jump := f.options.Catchup == CatchupDelta && !f.caughtUp && at.Tick < live.Head.Tick
	switch atHead, stateless := f.resume == nil && f.from == ecs.Head(), !jump && !r.NeedsState(at.Version); {
	case stateless && f.resume != nil:
		return r.Stateless(at.Version), nil
	case stateless && atHead && f.options.SharedFrames:
		state, at, err := live.SharedFrame(ctx, r)
		if err != nil {
			return nil, err
		}
		return r.Stateless(at.Version), f.send(ctx, frame(at.Commit, state), r.ID(at))
	case atHead:
		p, at, err = live.Newest(ctx, r)
	default:
		p, err = r.Pipeline(ctx, at.Tick)
	}
	if err != nil {
		return nil, err
	}
	before := p.State()
	if f.resume == nil && !jump {
		return p, f.send(ctx, frame(at.Commit, p.TakeState()), r.ID(at))
	} else if f.resume == nil {
		err = f.send(ctx, frame(at.Commit, before.Clone()), r.ID(at))
	}
	if err == nil && jump {
		if p, at, err = live.Newest(ctx, r); err == nil {
			err = f.send(ctx, netLine(at.Commit, ecs.Diff(before, p.State()), before.Version, p.State().Version), r.ID(at))
		}
	}
	if err == nil {
		p.Release()
	}
	return p, err
}

func (f *follower) send(ctx context.Context, line ecs.Line, id eventstore.CommitID) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f.resume = &Resume{Tick: line.Tick, Version: line.Version, ID: id}
	f.loop.Progressed()
	if f.options.OnLine != nil {
		f.options.OnLine(id)
	}
	f.yielding = true
	more := f.yield(line, nil)
	if f.yielding = false; !more {
		return errStopped
	}
	return nil
}
