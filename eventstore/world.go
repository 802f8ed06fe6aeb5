package eventstore

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/dbsqlc"
)

// WorldID identifies one history within a database. It is never reused: a name
// that is rewound, or dropped and used again, gets a new one. It is comparable.
type WorldID struct{ family, world int32 }

// World describes a world at one moment.
type World struct {
	ID          WorldID
	Name        string
	Empty       bool // no commits yet, so First and Head mean nothing
	First, Head ecs.Tick
	Version     int // of the head; 1 while empty

	Forked   bool
	Parent   string // "" unless Forked, or if the parent was dropped
	ForkTick ecs.Tick

	Schema ecs.Value // as given to the store, or ""
	LastID int64     // see [Entry]
	Live   bool      // a writer holds the lease

	Generation int64 // of the family: it rises whenever an erase starts or ends
	Erasing    bool  // an erase of the family is at work, or was cut short and must be run again
}

func describe(row dbsqlc.WorldstoreWorld, parent *string, live bool) World {
	return World{
		ID: WorldID{row.Family, row.World}, Name: orZero(row.Name),
		Empty: row.Head == nil, First: ecs.Tick(orZero(row.FirstTick)), Head: ecs.Tick(orZero(row.Head)), Version: int(row.Version),
		Forked: row.ForkTick != nil, Parent: orZero(parent), ForkTick: ecs.Tick(orZero(row.ForkTick)),
		Schema: ecs.Value(row.Schema), LastID: row.LastID, Live: live,
	}
}

// Worlds lists every world, in order of name.
func (s *Store) Worlds(ctx context.Context) ([]World, error) {
	rows, err := s.queries.ListWorlds(ctx)
	if err != nil {
		return nil, fmt.Errorf("list worlds: %w", classify(ctx, err))
	}
	worlds := make([]World, len(rows))
	for i, row := range rows {
		worlds[i] = describe(row.WorldstoreWorld, row.ParentName, row.Live)
		worlds[i].Generation, worlds[i].Erasing = row.Generation, row.Erasing
	}
	return worlds, nil
}

// Log is a handle on one world's history. It holds no resources, and is safe
// for concurrent use. It is bound to the history and not to the name: once the
// world is rewound its methods fail with [ErrRewound], and once it is dropped
// with [ErrNotFound], so a reader never mixes two histories.
type Log struct {
	store *Store
	id    WorldID
	name  string

	// See Pin.
	seen       *[]layout.Span // a pointer, so that Log stays comparable
	generation *int64
}

// Log finds a world by name, or fails with [ErrNotFound].
func (s *Store) Log(ctx context.Context, name string) (*Log, error) {
	if checkLabel("world", name) != nil {
		return nil, noWorld(name)
	}
	row, err := s.queries.FindName(ctx, name)
	if isNoRows(err) {
		return nil, noWorld(name)
	} else if err != nil {
		return nil, fmt.Errorf("find world %q: %w", name, classify(ctx, err))
	}
	return &Log{store: s, id: WorldID{row.Family, row.World}, name: name}, nil
}

func noWorld(name string) error { return errorf(ErrNotFound, "there is no world named %q", name) }

// checkLabel checks the name of a world or a tag, which people type and read.
func checkLabel(what, name string) error {
	if err := ecs.CheckName(name); err != nil {
		return fmt.Errorf("%s name: %w", what, err)
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		return errorf(ecs.ErrInvalid, "%s name %q holds a control character", what, name)
	}
	return nil
}

// Name returns the world's name.
func (l *Log) Name() string { return l.name }

// World describes the world as it is now.
func (l *Log) World(ctx context.Context) (World, error) {
	_, world, err := l.Pin(ctx)
	return world, err
}

// Info is a [World] with the figures that take work to find. They include what a fork inherits.
type Info struct {
	World
	Events    int64
	Snapshots int64
	Bytes     int64 // on disk: measured for pages and snapshots, estimated for rows and their indexes
	Tags      []Tag
	Thinned   []Stretch
}

// Info describes the world in full. Its cost grows with the number of commits.
func (l *Log) Info(ctx context.Context) (info Info, err error) {
	err = l.read(ctx, func(v *view) error {
		info.World = v.world
		if info.Tags, err = v.tags(ctx); err != nil || v.world.Empty {
			return err
		}
		first, err := v.resolve(ctx, ecs.First())
		if err != nil {
			return err
		}
		head, err := v.resolve(ctx, ecs.Head())
		if err != nil {
			return err
		}
		if info.Events, err = v.countEvents(ctx, first.Tick, head.Tick); err != nil {
			return err
		}
		if info.Thinned, err = v.stretches(ctx); err != nil {
			return err
		}
		for _, s := range v.spansOf(first.Tick, head.Tick) {
			snapshots, bytes, err := v.tables.Usage(ctx, s)
			if err != nil {
				return err
			}
			info.Snapshots, info.Bytes = info.Snapshots+snapshots, info.Bytes+bytes
		}
		return nil
	})
	return info, err
}

// countEvents counts the events of a range. It goes span by span, since the running totals jump where a thinned one ends.
func (v *view) countEvents(ctx context.Context, from, to int64) (events int64, err error) {
	if v.erasedFrom != nil {
		return v.sumEvents(ctx, from, to)
	}
	for _, s := range v.spansOf(from, to) {
		before, found, err := v.totalBefore(ctx, s)
		if err == nil && found {
			var last layout.Header
			last, _, err = v.tables.LastHeader(ctx, s)
			events += last.TotalEvents - before
		}
		if err != nil {
			return 0, err
		}
	}
	return events, nil
}

// totalBefore returns the running total of events that a span's first commit adds to, if it has a commit.
func (v *view) totalBefore(ctx context.Context, s layout.Span) (total int64, found bool, err error) {
	first, err := v.tables.Headers(ctx, s, 1)
	if len(first) == 0 {
		return 0, false, err
	}
	return first[0].TotalEvents - int64(first[0].Events), true, err
}
