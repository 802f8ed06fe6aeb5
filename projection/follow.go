package projection

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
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
	// Time tells that commit from another with the same tick. If it is zero, or the game works its
	// times out from its ticks, a world that was rewound and has passed Tick again cannot be told
	// from one that was not. [CatchupFrame] is right in any case.
	Time time.Time
	// Version spares a frame when the world has been upgraded since. It may be zero.
	Version int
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
}

// Follow yields a frame and then a delta for every commit, in order, with no gap or repeat, waiting
// for new ones until ctx ends, whose error it then yields. If the world has no commit yet it waits
// for the first. Entities enter and leave a selection as they start and cease to match it.
//
// A frame can also come later, and replaces all that the caller holds. It means that history is no
// longer what the caller saw: the world was rewound, or a failover lost ticks. Unless the options
// fix a version, an upgrade of the world comes as a delta marked Upgraded, or as a frame at that
// tick to a follower that was upcasting or selects by references.
//
// Once started, Follow waits out a database outage, with a warning in the store's log. It ends with
// [eventstore.ErrNotFound] if the world is dropped, and with [eventstore.ErrPruned] if ticks that
// [CatchupTicks] still owes the caller are pruned; the other modes give a frame instead.
//
// The followers of a world on one store share one reader and one cached frame. A slow one holds no
// connection and a bounded number of commits, and delays nobody. A frame belongs to the caller; the
// Events of a delta are shared and must not be changed.
func Follow(ctx context.Context, store *eventstore.Store, world string, options FollowOptions) iter.Seq2[ecs.Line, error] {
	return func(yield func(ecs.Line, error) bool) {
		f := follower{
			store: store, world: world, options: options.Options,
			from: cmp.Or(options.From, ecs.Head()), resume: options.Resume, catchup: options.Catchup,
			yield: yield, retry: backoff{log: store.Logger(), world: world},
		}
		if err := f.run(ctx); !errors.Is(err, errStopped) {
			yield(ecs.Line{}, err)
		}
	}
}

var (
	// errStopped reports that the caller left the loop.
	errStopped = errors.New("stopped")
	// errAgain asks for the world to be opened again.
	errAgain = errors.New("start again")
)

// follower is one call of [Follow]. It outlives connections, feeds and the world's identity.
type follower struct {
	store   *eventstore.Store
	world   string
	options Options
	catchup Catchup
	yield   func(ecs.Line, error) bool
	retry   backoff

	from     ecs.Position
	resume   *Resume            // what the caller holds; nil when it needs a frame at from
	id       eventstore.WorldID // the world that resume is of, once opened
	opened   bool
	caughtUp bool // from here on every commit is owed, whatever catchup says
}

func (f *follower) run(ctx context.Context) error {
	if f.catchup < CatchupTicks || f.catchup > CatchupFrame {
		return fmt.Errorf("%w: FollowOptions.Catchup is %d", ecs.ErrInvalid, f.catchup)
	}
	if f.resume != nil && f.resume.Tick < 0 {
		return fmt.Errorf("%w: the tick to resume from is %d; ticks are 0 or more", ecs.ErrInvalid, f.resume.Tick)
	}
	for {
		err := f.attempt(ctx)
		switch {
		case errors.Is(err, errStopped):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errAgain), errors.Is(err, errOutdated):
		case errors.Is(err, eventstore.ErrRewound), errors.Is(err, eventstore.ErrLostTicks):
			f.startOver(ecs.Head())
		case errors.Is(err, eventstore.ErrPruned) && f.resume != nil && f.catchup != CatchupTicks:
			f.startOver(ecs.Head())
		case errors.Is(err, eventstore.ErrPruned) && f.resume == nil && (f.from == ecs.Head() || f.from == ecs.First()):
			// A prune passed between finding the position and reading it.
			if err := f.retry.pause(ctx, err); err != nil {
				return err
			}
		case errors.Is(err, eventstore.ErrUnavailable) && f.opened:
			if err := f.retry.pause(ctx, err); err != nil {
				return err
			}
		default:
			return err
		}
	}
}

func (f *follower) startOver(from ecs.Position) { f.from, f.resume = from, nil }

// attempt opens the world and follows it until something goes wrong.
func (f *follower) attempt(ctx context.Context) error {
	r, err := newReader(ctx, f.store, f.world, f.options)
	if err != nil {
		return err
	}
	if f.opened && r.world.ID != f.id {
		f.startOver(ecs.Head())
	}
	f.id, f.opened = r.world.ID, true
	if r.world.Empty {
		if f.resume != nil || f.from == ecs.Head() {
			f.startOver(ecs.First())
		}
		if _, err := r.log.Wait(ctx, -1); err != nil {
			return err
		}
		return errAgain
	}
	head, err := r.log.Resolve(ctx, ecs.Head())
	if err != nil {
		return err
	}
	if head.Version > r.world.Version {
		return errOutdated
	}
	feed := joinFeed(f.store, r, head)
	defer feed.leave()

	lens, err := f.open(ctx, r, feed, head)
	if err != nil {
		return err
	}
	f.caughtUp = true
	var batch []ecs.Commit
	for batch, err = range feed.after(ctx, f.resume.Tick, lens.commits) {
		for _, c := range batch {
			if lens.outdatedBy(c) {
				f.startOver(ecs.AtTick(c.Tick))
				return errAgain
			}
			line, err := lens.apply(ctx, c)
			if err == nil {
				err = f.send(ctx, line)
			}
			if err != nil {
				return err
			}
		}
	}
	return err
}

// open gives the caller what comes before the stream of commits, and leaves f.resume where that starts.
func (f *follower) open(ctx context.Context, r *reader, feed *feed, head eventstore.Header) (*lens, error) {
	catchup := f.catchup
	if f.caughtUp {
		catchup = CatchupTicks
	}
	if catchup == CatchupFrame {
		f.startOver(ecs.Head())
	}
	start, err := f.locate(ctx, r, head)
	if err != nil {
		return nil, err
	}
	l, err := f.lensAt(r, start)
	if err != nil {
		return nil, err
	}
	jump := catchup == CatchupDelta && start.Tick < head.Tick

	at := commitOf(start)
	if f.resume == nil || jump || l.needsState(start.Version) {
		shared := f.resume == nil && f.from == ecs.Head() // any newer state will do as well
		if at, err = l.load(ctx, feed, start, shared); err != nil {
			return nil, err
		}
	}
	if f.resume == nil {
		if err := f.send(ctx, l.frame(at, !jump)); err != nil {
			return nil, err
		}
	}
	if jump {
		line, err := l.jump(ctx, feed, head)
		if err == nil {
			err = f.send(ctx, line)
		}
		if err != nil {
			return nil, err
		}
	}
	l.release()
	return l, nil
}

// locate finds the commit to start from. If the caller's is not in this history, that is the head.
func (f *follower) locate(ctx context.Context, r *reader, head eventstore.Header) (eventstore.Header, error) {
	if f.resume != nil {
		at, err := r.resolve(ctx, ecs.AtTick(f.resume.Tick))
		if err == nil && (f.resume.Time.IsZero() || at.Tick == f.resume.Tick && at.Time.Equal(f.resume.Time)) {
			return at, nil
		}
		if err != nil && (!errors.Is(err, eventstore.ErrOutOfRange) || errors.Is(err, eventstore.ErrPruned)) {
			return at, err
		}
		f.startOver(ecs.Head())
	}
	if f.from == ecs.Head() {
		return head, r.checkVersion(head.Tick, head.Version)
	}
	return r.resolve(ctx, f.from)
}

// lensAt decides in which version to show what follows a commit. When that is not the version that
// the caller holds, it calls for a frame there.
func (f *follower) lensAt(r *reader, start eventstore.Header) (*lens, error) {
	if f.options.Schema != nil || f.options.Version != 0 {
		return newLens(r, false, start), nil
	}
	upgradedSince := start.Version < r.world.Version
	holds := func(version int) bool { return f.resume != nil && f.resume.Version == version }
	asWritten := f.options.AsWritten || !upgradedSince || holds(start.Version)
	if f.resume != nil && upgradedSince && !holds(r.version) && (!asWritten || f.options.Selection.WithRefs) {
		f.startOver(ecs.AtTick(start.Tick))
	}
	if asWritten && !f.options.AsWritten {
		// From here on, the head's version is each commit's own.
		var err error
		if r, err = r.with(Options{Selection: f.options.Selection, AsWritten: true}); err != nil {
			return nil, err
		}
	}
	return newLens(r, true, start), nil
}

func (f *follower) send(ctx context.Context, line ecs.Line) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	f.resume = &Resume{Tick: line.Tick, Time: line.Time, Version: line.Version}
	f.retry.reset()
	if !f.yield(line, nil) {
		return errStopped
	}
	return nil
}
