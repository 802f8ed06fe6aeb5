package eventstore_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

func TestMoveCheckpointRefusesWhatWouldRepeatOrSkip(t *testing.T) {
	t.Parallel()
	log := record(t, newStore(t), "w", eventstore.WriterConfig{}, []ecs.Commit{gold(0, 0), gold(1, 1), gold(2, 2)})
	at := func(tick ecs.Tick) *eventstore.Checkpoint {
		return &eventstore.Checkpoint{Name: "m", Tick: tick, Version: 1}
	}
	for _, step := range []struct {
		name string
		move eventstore.CheckpointMove
		want error
		at   ecs.Tick
	}{
		{"the first", eventstore.CheckpointMove{To: *at(0)}, nil, 0},
		{"the first again", eventstore.CheckpointMove{To: *at(0)}, eventstore.ErrConflict, 0},
		{"a step", eventstore.CheckpointMove{From: at(0), To: *at(1), Time: gold(1, 1).Time, Checksum: must(log.Resolve(t.Context(), ecs.AtTick(1))).Checksum}, nil, 1},
		{"that step again", eventstore.CheckpointMove{From: at(0), To: *at(1)}, eventstore.ErrConflict, 1},
		{"to another history's tick", eventstore.CheckpointMove{From: at(1), To: *at(2), Time: epoch}, eventstore.ErrLostTicks, 1},
		{"to another commit of that tick and time", eventstore.CheckpointMove{From: at(1), To: *at(2), Checksum: 1}, eventstore.ErrLostTicks, 1},
		{"to a tick that was lost", eventstore.CheckpointMove{From: at(1), To: *at(3), Checksum: 1}, eventstore.ErrLostTicks, 1},
		{"past the head", eventstore.CheckpointMove{From: at(1), To: *at(3)}, eventstore.ErrOutOfRange, 1},
		{"a forced step", eventstore.CheckpointMove{To: *at(2), Force: true}, ecs.ErrInvalid, 1},
		{"a forced rebuild", eventstore.CheckpointMove{To: *at(2), Force: true, Rebuild: true}, nil, 2},
	} {
		worked := false
		err := log.MoveCheckpoint(t.Context(), step.move, func(context.Context, pgx.Tx) error {
			worked = true
			return nil
		})
		got := must(log.Checkpoints(t.Context()))
		if !errors.Is(err, step.want) || worked != (err == nil) || !slices.Equal(got, []eventstore.Checkpoint{*at(step.at)}) {
			t.Fatalf("%s: worked %v, left %v, with error %v", step.name, worked, got, err)
		}
	}
}

func TestAFirstCheckpointIsNotLeftBehindItsHistory(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	for want, overtake := range map[error]func(*eventstore.Log){
		eventstore.ErrPruned:   func(log *eventstore.Log) { must(log.Prune(t.Context(), ecs.Head(), eventstore.PruneOptions{})) },
		eventstore.ErrNotFound: func(log *eventstore.Log) { check(log.Drop(t.Context(), eventstore.DropOptions{})) },
		eventstore.ErrRewound: func(log *eventstore.Log) {
			must(log.Rewind(t.Context(), ecs.First(), eventstore.RewindOptions{KeepAs: "old"}))
		},
	} {
		log := record(t, store, want.Error(), eventstore.WriterConfig{}, []ecs.Commit{gold(0, 0), gold(1, 1)})
		move := eventstore.CheckpointMove{To: eventstore.Checkpoint{Name: "m"}, Rebuild: true}
		err := log.MoveCheckpoint(t.Context(), move, func(context.Context, pgx.Tx) error {
			overtake(log)
			return nil
		})
		var left int
		check(store.Pool().QueryRow(t.Context(), "SELECT count(*) FROM worldstore.checkpoint").Scan(&left))
		if !errors.Is(err, want) || left > 0 {
			t.Errorf("got %v and %d checkpoints, want %v and none", err, left, want)
		}
	}
}
