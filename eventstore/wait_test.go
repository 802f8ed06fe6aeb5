package eventstore_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

func TestWaitIsWokenWithoutPolling(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	url := pgtest.New(t)
	pool := must(pgxpool.New(ctx, url))
	t.Cleanup(pool.Close)
	for name, config := range map[string]eventstore.Config{
		"by a process that exits": {Poll: time.Hour},
		"by its own store":        {Poll: time.Hour, NoNotify: true},
	} {
		store := must(eventstore.New(ctx, pool, config))
		t.Cleanup(store.Close)
		log := record(t, store, name, eventstore.WriterConfig{}, []ecs.Commit{gold(0, 0)})
		for tick := range ecs.Tick(3) {
			woken := make(chan ecs.Tick, 1)
			go func() { woken <- must(log.Wait(ctx, 10*tick)) }()
			writing := store
			if !config.NoNotify {
				writing = connect(t, url)
			}
			record(t, writing, name, eventstore.WriterConfig{}, []ecs.Commit{gold(10*tick+10, 1)})
			if writing != store {
				writing.Close()
			}
			if head := <-woken; head != 10*tick+10 {
				t.Errorf("%s: woken at tick %d", name, head)
			}
		}
	}
}

func TestWaitEndsWithItsCause(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	log := record(t, store, "w", eventstore.WriterConfig{}, []ecs.Commit{gold(0, 0), gold(1, 1)})
	if head, err := log.Wait(t.Context(), -1); head != 1 || err != nil {
		t.Errorf("with commits to read: %d, %v", head, err)
	}
	if _, err := log.Wait(t.Context(), 2); !errors.Is(err, eventstore.ErrLostTicks) {
		t.Errorf("having seen more than there is: %v", err)
	}
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := log.Wait(brief, 1); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("on a quiet world: %v", err)
	}
	must(log.Rewind(t.Context(), ecs.Head(), eventstore.RewindOptions{KeepAs: "old"}))
	if _, err := log.Wait(t.Context(), 1); !errors.Is(err, eventstore.ErrRewound) {
		t.Errorf("after a rewind: %v", err)
	}
	if _, err := eventstore.New(t.Context(), store.Pool(), eventstore.Config{Poll: -1}); !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("a negative poll: %v", err)
	}
}
