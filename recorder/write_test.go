package recorder_test

import (
	"strings"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

func TestWriteStoresOnlyRealChanges(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec,
		frame(0, `1.P={"x":0,"y":1}`, `1.Tag={}`, `10.P=1.10`, `9.P=18446744073709551615`, `.Sky="sun"`),
		frame(1, `1.P={"y":1,"x":0.0}`, `1.Tag={}`, `10.P=1.1`, `.Sky="sun"`),
		delta(2, `1.P={"x":0,"y":1}`, `2.Ghost=`, `404`),
		delta(5, `10.P=0`, `10.P=-0@ann`, `.Sky=`),
		delta(6, `1@bob`, `1.Fresh=true`),
		frame(1<<53+1),
	)
	check(t, rec.Close(t.Context()))
	wantHistory(t, store,
		`0: .Sky="sun" 1.P={"x":0,"y":1} 1.Tag={} 9.P=18446744073709551615 10.P=1.10`,
		`1: 9.P=`,
		`2:`,
		`5: 10.P=0 10.P=-0@ann .Sky=`,
		`6: 1.P=@bob 1.Tag=@bob 1.Fresh=true`,
		`9007199254740993: 1.Fresh= 10.P=`,
	)
	if s := rec.Stats(); s.Ticks != 6 || s.Events != 14 || s.Durable != 1<<53+1 || s.BufferedBytes != 0 || s.BufferedTicks != 0 {
		t.Errorf("stats are %+v", s)
	}
}

func TestWriteKeepsWhatALineStates(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	at := time.Date(2026, 1, 5, 10, 0, 0, 123456000, time.UTC)
	first := frame(7, `1.P=1`)
	first.Time, first.Kind, first.Inputs, first.Meta = at, ecs.KindBase, `{"ann": "fire"}`, `[1]`
	second := delta(8)
	second.Kind = ecs.KindBase
	write(t, rec, first, second)
	check(t, rec.Close(t.Context()))
	commits := commitsOf(t, store, arena)
	if c := commits[0]; !c.Time.Equal(at) || c.Kind != ecs.KindBase || c.Inputs != `{"ann":"fire"}` || c.Meta != `[1]` {
		t.Errorf("first commit is %+v", c)
	}
	if c := commits[1]; c.Time.IsZero() || c.Kind != ecs.KindTick {
		t.Errorf("second commit is %+v", c)
	}
}

func TestABadLineChangesNothing(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.P=1`, `2.P=2`))
	with := func(edit func(*ecs.Line)) ecs.Line {
		line := delta(1, `1.P=5`, `2`, `77.P=3`)
		edit(&line)
		return line
	}
	ending := func(e ecs.Event) ecs.Line { return with(func(l *ecs.Line) { l.Events = append(l.Events, e) }) }
	for want, line := range map[string]ecs.Line{
		`component "P" of entity "3"`: ending(parseEvent(`3.P={"a":`)),
		"more text":                   ending(parseEvent(`3.P=1 2`)),
		"entity id":                   ending(parseEvent("\xff.P=1")),
		"actor":                       ending(parseEvent("3.P=1@\xff")),
		"over the limit":              ending(ecs.Event{Entity: "3", Component: strings.Repeat("c", 2000), Data: "1"}),
		"names no component":          ending(ecs.Event{Entity: "3", Data: "1"}),
		`component "P" of entity "1"`: frame(1, `1.P=["10:30`, `2.P=2`),
		`component "P" of entity "2"`: frame(1, `1.P=1`, `2.P={"a":[}`),
		"negative":                    with(func(l *ecs.Line) { l.Tick = -1 }),
		`"jump"`:                      with(func(l *ecs.Line) { l.Kind = "jump" }),
		"inputs":                      with(func(l *ecs.Line) { l.Inputs = "{" }),
		"years":                       with(func(l *ecs.Line) { l.Time = time.Date(300000, 1, 1, 0, 0, 0, 0, time.UTC) }),
		"both":                        with(func(l *ecs.Line) { l.Frame = &ecs.State{} }),
		"no schema":                   with(func(l *ecs.Line) { l.Version = 2 }),
	} {
		_, err := rec.Write(t.Context(), line)
		wantError(t, err, ecs.ErrInvalid, want)
	}
	if id := rec.NewID(); id != "3" {
		t.Errorf("the next id is %s", id)
	}
	write(t, rec, frame(1, `1.P=1`, `2.P=3`))
	check(t, rec.Close(t.Context()))
	wantHistory(t, store, `0: 1.P=1 2.P=2`, `1: 2.P=3`)
}

func TestSendingTwice(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{FlushInterval: time.Hour})
	withInputs := func(line ecs.Line, inputs ecs.Value) ecs.Line {
		line.Inputs = inputs
		return line
	}
	lines := []ecs.Line{frame(2, `1.P={"x":1,"y":2}`), withInputs(delta(10, `1.P=2@ann`, `1.P=2`, `9`), `"go"`), frame(11, `1.P=2`)}
	write(t, rec, lines...)

	// First while the ticks are only in memory, then after a restart.
	for range 2 {
		for _, line := range append(lines,
			versioned(1, lines[1]),
			frame(2, `1.P={"y":2,"x":1.0}`),
			withInputs(delta(10, `1.P=2@ann`), `"go"`),
		) {
			if written := must(rec.Write(t.Context(), line)); !written.Skipped || written.Events != 0 {
				t.Errorf("tick %d was not skipped: %+v", line.Tick, written)
			}
		}
		for want, line := range map[string]ecs.Line{
			`tick 2: `:                    frame(2),
			`component "P" of entity "1"`: frame(11, `1.P=3`),
			"other events":                withInputs(delta(10, `1.P=3@ann`, `1.P=2`, `9`), `"go"`),
			"tick 10: ":                   withInputs(delta(10, `1.P=2@bob`), `"go"`),
			"other inputs":                withInputs(lines[1], `"stop"`),
			"with version 1":              versioned(2, lines[0]),
			"no such tick":                delta(5),
			"tick 1: ":                    delta(1),
		} {
			_, err := rec.Write(t.Context(), line)
			wantError(t, err, eventstore.ErrConflict, want)
		}
		rec = restart(t, store, rec, recorder.Config{})
	}
	wantHistory(t, store, `2: 1.P={"x":1,"y":2}`, `10: 1.P=2@ann`, `11:`)
}

func TestALongResendIsSkippedAndThenGoesOn(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	var lines []ecs.Line
	for tick := range ecs.Tick(2300) {
		lines = append(lines, delta(2*tick, `1.P=`+strings.Repeat("1", 1+int(tick%2))))
	}
	write(t, rec, lines[:2200]...)
	rec = restart(t, store, rec, recorder.Config{})
	write(t, rec, lines...)
	check(t, rec.Close(t.Context()))
	if s := rec.Stats(); s.Ticks != 100 || s.Durable != 4598 {
		t.Errorf("stats are %+v", s)
	}
}

func TestOpenAndClose(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	_, err := recorder.Open(ctx, store, arena, recorder.Config{MustExist: true})
	wantError(t, err, eventstore.ErrNotFound, arena)
	_, err = recorder.Open(ctx, store, arena, recorder.Config{BufferBytes: -1})
	wantError(t, err, ecs.ErrInvalid, "BufferBytes")

	rec := open(t, store, recorder.Config{})
	if s := rec.Stats(); rec.NextTick() != 0 || s.Head != -1 || s.Durable != -1 {
		t.Errorf("an empty world resumes at %d with %+v", rec.NextTick(), s)
	}
	check(t, rec.Flush(ctx), rec.Close(ctx), rec.Close(ctx))
	if worlds := must(store.Worlds(ctx)); len(worlds) != 0 {
		t.Errorf("opening alone left %v", worlds)
	}
	_, err = rec.Write(ctx, delta(0))
	wantError(t, err, recorder.ErrClosed)
	wantError(t, rec.Commit(ctx, 0), recorder.ErrClosed)
	wantError(t, rec.Wait(ctx, 0), recorder.ErrClosed)
}

func TestReopenSeesWhatHappenedMeanwhile(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	rec := open(t, store, recorder.Config{})
	write(t, rec, frame(0, `1.P=1`))
	_, err := rec.Reopen(ctx, recorder.Config{})
	wantError(t, err, ecs.ErrInvalid, "still open")
	check(t, rec.Close(ctx))

	rec = must(rec.Reopen(ctx, recorder.Config{}))
	write(t, rec, frame(1, `1.P=1`, `2.P=2`))
	check(t, rec.Close(ctx))

	other := open(t, store, recorder.Config{})
	write(t, other, delta(2, `1.P=7`))
	check(t, other.Close(ctx))

	rec = must(rec.Reopen(ctx, recorder.Config{}))
	write(t, rec, frame(3, `1.P=1`, `2.P=2`))
	check(t, rec.Close(ctx))
	wantHistory(t, store, `0: 1.P=1`, `1: 2.P=2`, `2: 1.P=7`, `3: 1.P=1`)
}

func TestReopenTellsAWorldFromItsNamesake(t *testing.T) {
	store := newStore(t)
	ctx := t.Context()
	line := frame(0, `1.P=1`)
	line.Time = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	rec := open(t, store, recorder.Config{})
	write(t, rec, line)
	check(t, rec.Close(ctx), rec.Log().Drop(ctx, eventstore.DropOptions{}))

	other := open(t, store, recorder.Config{})
	line.Frame.Set("1", "P", "2")
	write(t, other, line)
	check(t, other.Close(ctx))

	rec = must(rec.Reopen(ctx, recorder.Config{}))
	write(t, rec, frame(1, `1.P=1`))
	check(t, rec.Close(ctx))
	wantHistory(t, store, `0: 1.P=2`, `1: 1.P=1`)
}

func TestALineIsAddedToAChat(t *testing.T) {
	store := newStore(t)
	rec := open(t, store, recorder.Config{})
	chats := must(recorder.Track[string, []string](rec, "Chat"))
	check(t, chats.Set("a", []string{"10:30 hello"}), rec.Commit(t.Context(), 0))
	check(t, chats.Set("a", []string{"10:30 hello", "bye"}), rec.CommitSync(t.Context(), 1))
	wantHistory(t, store, `0: a.Chat=["10:30 hello"]`, `1: a.Chat=["10:30 hello","bye"]`)
}
