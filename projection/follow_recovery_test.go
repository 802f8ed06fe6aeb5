package projection_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

func TestAPanicInACallbackIsAnError(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	startGame(t, store, "w").count(0, 1)
	expect := func(where string, err error) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), "panic: boom") {
			t.Errorf("in %s: got %v", where, err)
		}
	}
	model := journal(func(pgx.Tx, projection.Update) error { panic("boom") })
	_, err := model.Run(t.Context(), store, "w", projection.RunOptions{Follow: true})
	expect("Apply", err)
	model.Reset = func(context.Context, pgx.Tx) error { panic("boom") }
	_, err = model.Run(t.Context(), store, "w", projection.RunOptions{})
	expect("Reset", err)
	expectSQL(t, store, "SELECT to_regclass('journal')", "NULL")
	_, err = journal(nil).Run(t.Context(), store, "w", projection.RunOptions{Progress: func(projection.Status) { panic("boom") }})
	expect("Progress", err)
	_, err, _ = watch(t, store, "w", projection.FollowOptions{OnLine: func(eventstore.CommitID) { panic("boom") }}).pull()
	expect("OnLine", err)

	defer func() {
		if got := recover(); got != "the caller's own" {
			t.Errorf("a panic in the loop's body became %v", got)
		}
	}()
	for range projection.Follow(t.Context(), store, "w", projection.FollowOptions{}) {
		panic("the caller's own")
	}
}

func TestReadersStartAgainInANewWorldOfTheSameName(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	old := startGame(t, store, "w").commit(0, "old.N=0")
	var id eventstore.CommitID
	live := watch(t, store, "w", projection.FollowOptions{OnLine: func(at eventstore.CommitID) { id = at }})
	live.expect("0 frame old.N=0")
	resume := &projection.Resume{Tick: 0, ID: id}
	catchUp(t, journal(nil), store)

	if err := old.Log().Drop(t.Context(), eventstore.DropOptions{Takeover: true}); err != nil {
		t.Fatal(err)
	}
	startGame(t, store, "w").commit(0, "a.N=0").commit(1, "a.N=1")
	live.expect("1 frame a.N=1")
	watch(t, store, "w", projection.FollowOptions{Resume: resume}).expect("1 frame a.N=1")
	catchUp(t, journal(nil), store)
	expectSQL(t, store, readJournal, "0,a.N=0; 1,a.N=1")
}
