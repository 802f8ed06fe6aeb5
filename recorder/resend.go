package recorder

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/delta"
	"github.com/worldstore/worldstore/recorder/internal/edit"
)

// headersAhead is how many headers one query fetches, since lines are resent in runs.
const headersAhead = 2048

// contentHash identifies a line as it was given, apart from its version. It is
// part of the stored format: a change makes old lines take the slow comparison.
func contentHash(line *ecs.Line) uint64 {
	var scratch [256]byte
	buf := scratch[:0]
	add := func(texts ...string) {
		for _, text := range texts {
			buf = append(binary.AppendUvarint(buf, uint64(len(text))), text...)
		}
	}
	var sum uint64
	if line.Frame != nil {
		// A frame's values have no order, so their hashes are added up.
		for id, components := range line.Frame.All() {
			buf = buf[:0]
			add(id)
			for _, c := range components {
				add(c.Name, string(c.Value))
			}
			sum += xxh3.Hash(buf)
		}
		for id, actor := range line.Actors {
			buf = buf[:0]
			add(id, actor)
			sum += xxh3.Hash(buf)
		}
		sum = ^sum // an empty frame is not an empty delta
	}
	for i := range line.Events {
		e := &line.Events[i]
		buf = binary.LittleEndian.AppendUint64(buf[:0], sum)
		add(e.Entity, e.Component, string(e.Data), e.Actor)
		sum = xxh3.Hash(buf)
	}
	buf = binary.LittleEndian.AppendUint64(buf[:0], sum)
	buf = binary.AppendVarint(buf, line.Time.UnixMicro())
	add(string(line.Kind), string(line.Inputs), string(line.Meta))
	return xxh3.Hash(buf)
}

// digest joins a line's content to the version that it states. Zero is kept for
// commits that came from no line.
func digest(content uint64, version int) uint64 {
	return cmp.Or(content+uint64(max(version, 1)), 1)
}

// checkResend fails unless line, which is at or before the head, is what was stored for its tick, or nobody can tell any more.
func (r *Recorder) checkResend(ctx context.Context, line *ecs.Line) (unchecked bool, err error) {
	if line.Tick > r.confirmed || r.writer == nil {
		return false, r.conflict("it is committed but not stored; roll back to replace it")
	}
	header, found, err := r.storedHeader(ctx, line.Tick)
	// An erase leaves times and kinds alone, so a game's tick still cannot pass for an operator's.
	edited := header.Kind == ecs.KindRestore || header.Kind == ecs.KindMerge || header.Kind == ecs.KindUpgrade
	switch {
	case err != nil || header.Kind.Thinned():
		return err == nil, err
	case !found:
		return false, r.conflict("no such tick is stored, and ticks must increase")
	case header.Erased && otherTime(line, header):
		return false, r.conflict("the tick is stored already, with another time")
	case header.Erased && edited && line.Kind != header.Kind:
		return false, r.conflict("the tick is stored already, with another kind")
	case header.Erased:
		return true, nil
	}
	// A line that is resent need not say its version again.
	content := contentHash(line)
	if stated := header.Digest - content; header.Digest == digest(content, line.Version) ||
		line.Version == 0 && stated >= 1 && stated <= uint64(header.Version) {
		return false, nil
	}
	// The line may still say the same in other words, or the tick came from a game.
	difference, err := r.compareStored(ctx, line, header)
	if err != nil || difference == "" {
		return false, err
	}
	return false, r.conflict("the tick is stored already, with " + difference)
}

func (r *Recorder) conflict(reason string) error {
	return fmt.Errorf("%w: %s (the head of world %q is %d)", eventstore.ErrConflict, reason, r.name, r.head.tick)
}

// storedHeader returns the header of a tick or, if that is not found, of the next commit.
func (r *Recorder) storedHeader(ctx context.Context, tick ecs.Tick) (header eventstore.Header, found bool, err error) {
	if n := len(r.headers); n == 0 || tick < r.headersFrom || tick > r.headers[n-1].Tick {
		if err := r.out.wait(ctx, tick); err != nil {
			return header, false, err
		}
		r.headers, r.headersFrom = r.headers[:0], tick
		for h, err := range r.Log().Headers(ctx, tick, r.confirmed) {
			if err != nil {
				return header, false, fmt.Errorf("compare the line with the one stored: %w", err)
			}
			if r.headers = append(r.headers, h); len(r.headers) == headersAhead {
				break
			}
		}
	}
	i, found := slices.BinarySearchFunc(r.headers, tick, func(h eventstore.Header, t ecs.Tick) int { return cmp.Compare(h.Tick, t) })
	if i < len(r.headers) {
		header = r.headers[i]
	}
	return header, found, nil
}

// compareStored says how the stored tick differs from line, or returns "".
func (r *Recorder) compareStored(ctx context.Context, line *ecs.Line, stored eventstore.Header) (string, error) {
	version := cmp.Or(line.Version, stored.Version)
	switch {
	case otherTime(line, stored):
		return "another time", nil
	case line.Kind != "" && line.Kind != stored.Kind:
		return "another kind", nil
	case !line.Inputs.Equal(stored.Inputs):
		return "other inputs", nil
	case !line.Meta.Equal(stored.Meta):
		return "other meta", nil
	case version != stored.Version:
		return fmt.Sprintf("version %d", stored.Version), nil
	case line.Frame != nil:
		state, err := r.Log().State(ctx, ecs.AtTick(line.Tick), eventstore.Filter{})
		if err != nil {
			return "", err
		}
		frame, err := checkFrame(line.Frame, state)
		if err != nil {
			return "", err
		}
		if changes := ecs.Diff(state, frame); len(changes) > 0 {
			return "another value for " + edit.Describe(changes[0].Entity, changes[0].Component), nil
		}
		if len(line.Actors) == 0 {
			return "", nil
		}
	}
	for commit, err := range r.Log().Commits(ctx, line.Tick, line.Tick) {
		if err != nil {
			return "", err
		}
		if line.Frame != nil {
			if slices.ContainsFunc(commit.Events, func(e ecs.Event) bool { return e.Actor != line.Actors[e.Entity] }) {
				return "other actors", nil
			}
			return "", nil
		}
		if slices.EqualFunc(commit.Events, line.Events, sameEvent) {
			return "", nil
		}
	}
	return "other events", nil
}

func otherTime(line *ecs.Line, stored eventstore.Header) bool {
	return !line.Time.IsZero() && line.Time.Sub(stored.Time).Abs() >= time.Microsecond
}

func sameEvent(stored, sent ecs.Event) bool {
	data, err := checkValue(sent.Data)
	return err == nil && delta.KeyOf(stored) == delta.KeyOf(sent) && stored.Actor == sent.Actor && stored.Data.Equal(data)
}
