package eventstore

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
)

// String returns a text that differs for every history in a database, such as "5.7".
func (id WorldID) String() string { return fmt.Sprintf("%d.%d", id.family, id.world) }

// CommitID identifies a commit. A tick alone does not: a rewind, a failover, or
// a new world under an old name puts another commit at the same tick, perhaps
// with the same time. It is comparable.
type CommitID struct {
	World    WorldID // in which the commit was read
	Tick     ecs.Tick
	Checksum uint64 // as in its [Header]; 0 if it is not known
	// Generation is the world's when the commit was read. After an erase, no reader holds the right state.
	Generation int64
}

const commitIDFormat = "%d@%d.%d.%x"

// String returns the text that [ParseCommitID] reads, which starts with the tick and "@".
func (id CommitID) String() string {
	text := fmt.Sprintf(commitIDFormat, int64(id.Tick), id.World.family, id.World.world, id.Checksum)
	if id.Generation != 0 {
		text += fmt.Sprintf("g%d", id.Generation)
	}
	return text
}

// ParseCommitID reads the result of [CommitID.String].
func ParseCommitID(text string) (CommitID, error) {
	var id CommitID
	_, err := fmt.Sscanf(text, commitIDFormat, &id.Tick, &id.World.family, &id.World.world, &id.Checksum)
	if _, generation, ok := strings.Cut(text, "g"); ok && err == nil {
		id.Generation, err = strconv.ParseInt(generation, 10, 64)
	}
	if err != nil || id.Tick < 0 || id.String() != text {
		return CommitID{}, errorf(ecs.ErrInvalid, "%.80q is not the id of a commit", text)
	}
	return id, nil
}

// Checksum returns the [Header]'s checksum for a commit as [Log.Commits] yields it.
func Checksum(c ecs.Commit) uint64 {
	checksum, _ := layout.Measure(&c)
	return uint64(checksum)
}

func (l *Log) commitID(row layout.Header, generation int64) CommitID {
	return CommitID{l.id, ecs.Tick(row.Tick), uint64(row.Checksum), generation}
}

// Holds reports whether a commit is part of this history, so that a reader who
// has the state at that commit can go on from there. It may have been read in a
// world that this one was forked or rewound from. If its tick has been
// discarded, Holds fails with [ErrPruned].
func (l *Log) Holds(ctx context.Context, id CommitID) (bool, error) {
	return fetch(ctx, l, func(v *view) (bool, error) {
		if id.World.family != v.family || v.world.Empty || id.Tick > v.world.Head || id.Tick < v.world.First && !v.row.Pruned {
			return false, nil
		}
		row, err := v.resolve(ctx, ecs.AtTick(id.Tick))
		bare := id.Checksum == 0 && id.Generation == 0 // a tick, with nothing known of it
		return v.holds(row, id) && (bare || id.Generation == v.world.Generation), err
	})
}

// holds reports whether id, which is of this family, names the commit found at its tick.
func (v *view) holds(found layout.Header, id CommitID) bool {
	inherited := id.World.world == found.Source || id.World.world == orZero(v.row.Parent) && id.Tick <= v.world.ForkTick
	if id.World != v.log.id && !inherited {
		return false
	}
	// Prune replaces the oldest commit that it keeps by the whole state there, under another checksum.
	replacedByPrune := v.row.Pruned && id.Tick == v.world.First
	return id.Checksum == 0 || replacedByPrune || found.Checksum == layout.Unchecked || uint64(found.Checksum) == id.Checksum
}

// FirstOfName returns the first world that had this name, even if it has been
// dropped, or the root of its family if it was a fork. That is the world to which
// a tick belongs when a client gives it with a name alone.
func (l *Log) FirstOfName(ctx context.Context) (WorldID, error) {
	root, err := l.store.queries.FirstOfName(ctx, l.name)
	if isNoRows(err) {
		// The first release made this world, and may drop it too, leaving no trace.
		// A standby or a read-only role cannot note it, and still has the right answer for now.
		root, err = l.id.family, nil
		if err := l.store.queries.AddFirstOfName(ctx, l.name, root); transient(err) {
			return WorldID{}, classify(ctx, err)
		}
	}
	return WorldID{root, root}, classify(ctx, err)
}
