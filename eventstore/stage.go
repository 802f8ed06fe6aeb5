package eventstore

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore/internal/layout"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// Entry is a commit on its way into the log. A zero Time means now, a zero
// Version the previous commit's, and a zero Kind a tick, as does a base that is
// not the world's first commit.
type Entry struct {
	ecs.Commit

	// Digest is kept for the caller, to recognise the same input when it is sent again.
	Digest uint64
	// LastID raises the world's mark of ids in use, to cover ids handed out but
	// never saved. The store raises it by itself to every entity id that is a
	// number of up to 15 digits, so the numbers above the mark have never been used.
	LastID int64
	// Schema, if set, replaces the world's schema in the same transaction.
	Schema ecs.Value
	// Action, if it has a name, goes into the audit in the same transaction. See [NewAction].
	Action Action
	// Sent and Arrived are the transfers that leave and arrive in the same transaction; see
	// [Writer.NewTransfer] and [Writer.ClaimTransfers]. The events must remove and add their entities.
	Sent    []Transfer
	Arrived []Arrival
	// Generation, if set, is that of the [World] in which the events were worked out. If an erase
	// has begun since, they may hold what it takes, and the append fails with [ErrConflict].
	Generation *int64
}

// staged is an entry that has been checked and chained to the one before it.
type staged struct {
	Entry
	row layout.Header
}

// withDefaults returns the entry's commit as it is stored, given the time and the version that it has if it states none.
func (e *Entry) withDefaults(at time.Time, version int32, first bool) ecs.Commit {
	c := e.Commit
	if !c.Time.IsZero() {
		at = c.Time
	}
	c.Time, c.Version = time.UnixMicro(at.UnixMicro()).UTC(), cmp.Or(c.Version, int(version))
	if c.Kind == "" || c.Kind == ecs.KindBase && !first {
		c.Kind = ecs.KindTick
	}
	return c
}

// stage completes the entry that follows a commit.
func (w *Writer) stage(entry *Entry, previous *layout.Header, now time.Time) (staged, error) {
	c := entry.withDefaults(now, previous.Version, previous.Tick < 0)
	lastID, err := w.checkEntry(entry, &c, previous)
	if err != nil {
		return staged{}, fmt.Errorf("tick %d: %w", c.Tick, err)
	}
	checksum, size := layout.Measure(&c)
	row := layout.Header{
		Source: w.log.id.world, Tick: int64(c.Tick), Previous: previous.Tick,
		Time: c.Time, MaxTime: c.Time, Epoch: w.epoch, Checksum: checksum, Digest: int64(entry.Digest),
		LastID:      max(previous.LastID, entry.LastID, lastID),
		TotalEvents: previous.TotalEvents + int64(len(c.Events)), TotalSize: previous.TotalSize + size, Size: size,
		Events: int32(len(c.Events)), Version: int32(c.Version), Kind: c.Kind,
		Inputs: c.Inputs, Meta: c.Meta,
	}
	if previous.Tick >= 0 && previous.MaxTime.After(c.Time) {
		row.MaxTime = previous.MaxTime
	}
	s := staged{*entry, row}
	s.Commit = c
	return s, nil
}

// checkEntry refuses what would break a reader, and returns the highest numeric id among the events.
func (w *Writer) checkEntry(entry *Entry, c *ecs.Commit, previous *layout.Header) (lastID int64, err error) {
	switch year := entry.Time.UTC().Year(); {
	case int64(c.Tick) <= previous.Tick:
		return 0, errorf(ecs.ErrInvalid, "ticks must be 0 or more and strictly increase")
	case c.Version < int(previous.Version) || c.Version > math.MaxInt32:
		return 0, errorf(ecs.ErrInvalid, "version %d cannot follow version %d", c.Version, previous.Version)
	case year < 1 || year > 9999:
		return 0, errorf(ecs.ErrInvalid, "the time is in the year %d, outside 1 to 9999", year)
	}
	if !slices.Contains(ecs.Kinds(), c.Kind) {
		return 0, errorf(ecs.ErrInvalid, "unknown kind %q", c.Kind)
	}
	if err := checkValue(c.Inputs); err != nil {
		return 0, fmt.Errorf("inputs: %w", err)
	}
	if err := checkValue(c.Meta); err != nil {
		return 0, fmt.Errorf("meta: %w", err)
	}
	if _, err := parseSchema(entry.Schema); err != nil {
		return 0, err
	}
	if slices.ContainsFunc(entry.Sent, func(t Transfer) bool { return t.ID == "" || t.State == nil || t.From != w.log.name }) {
		return 0, errorf(ecs.ErrInvalid, "a transfer to send must come from this writer's NewTransfer")
	}
	if err := entry.Action.check(); err != nil {
		return 0, err
	}
	// An edit or a new version may hold what a step in Go made, which nobody has checked.
	parsed := w.parsed && c.Kind == ecs.KindTick && c.Version == int(previous.Version)
	for i := range c.Events {
		e := &c.Events[i]
		err := checkNames(e)
		if err == nil && !parsed {
			err = checkValue(e.Data)
		}
		if err != nil {
			return 0, fmt.Errorf("event %d: %w", i, err)
		}
		lastID = max(lastID, numericID(e.Entity))
	}
	return lastID, nil
}

func checkNames(e *ecs.Event) error {
	if e.Entity != "" {
		if err := ecs.CheckName(e.Entity); err != nil {
			return fmt.Errorf("entity: %w", err)
		}
	}
	if e.Component == "" {
		return errorf(ecs.ErrInvalid, "there is no component; give a despawn as one removal each, or write it through package recorder")
	}
	if err := ecs.CheckName(e.Component); err != nil {
		return fmt.Errorf("component: %w", err)
	}
	if e.Actor != "" {
		if err := ecs.CheckName(e.Actor); err != nil {
			return fmt.Errorf("actor: %w", err)
		}
	}
	return nil
}

// checkValue guards the views: any string converts to a Value, and one bad one would break them for every query.
func checkValue(v ecs.Value) error {
	if v == "" {
		return nil
	}
	if len(v) > ecs.MaxValueBytes {
		return errorf(ecs.ErrInvalid, "a value of %d bytes is over the limit of %d MiB", len(v), ecs.MaxValueBytes>>20)
	}
	compact, _, err := jsontext.Compact(string(v), jsontext.Options{})
	if err != nil {
		return errorf(ecs.ErrInvalid, "invalid JSON: %w", err)
	}
	if compact != string(v) || v == "null" {
		return errorf(ecs.ErrInvalid, "%.60q is not a value as ecs.ParseValue makes them", v)
	}
	return nil
}

// numericID returns the number that an id spells, or 0. Longer numbers are
// engine handles or hashes, which counting up will never reach.
func numericID(id string) (n int64) {
	if len(id) > 15 || id != "" && id[0] == '0' {
		return 0
	}
	for i := range len(id) {
		if id[i]-'0' > 9 {
			return 0
		}
		n = n*10 + int64(id[i]-'0')
	}
	return n
}

// checkResent checks that entries at or before the head are what is stored.
func (w *Writer) checkResent(ctx context.Context, entries []Entry) error {
	return w.log.read(ctx, func(v *view) error {
		for i := range entries {
			c := entries[i].Commit
			conflict := errorf(ErrConflict, "tick %d is not after the head of world %q, which is %d, and is not what was stored", c.Tick, w.log.name, w.durable.Tick)
			if v.row.Pruned && c.Tick <= v.world.First {
				return errorf(ErrConflict, "tick %d is not after the head of world %q, which is %d, and cannot be compared with what was stored, which was pruned", c.Tick, w.log.name, w.durable.Tick)
			}
			if c.Tick < v.world.First || c.Tick > v.world.Head {
				return conflict
			}
			stored, err := v.commitAt(ctx, int64(c.Tick))
			if err != nil {
				return err
			}
			c = entries[i].withDefaults(stored.Time, stored.Version, stored.Previous < 0)
			if checksum, _ := layout.Measure(&c); checksum != stored.Checksum && !v.erased(stored.Tick) {
				return conflict
			}
		}
		return nil
	})
}
