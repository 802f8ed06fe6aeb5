//go:build unix

package faults

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// A partial recorder plays on in a fork, mostly with entities that it has not loaded.
var _ = register(operation{name: "partial", step: func(ctx context.Context, w *worker) error {
	return w.onFork(ctx, "partial", func(log *eventstore.Log, fork eventstore.World) error {
		rec, err := recorder.Open(ctx, w.store, fork.Name, recorder.Config{MustExist: true, Partial: true, Lease: lease})
		if err != nil {
			return err
		}
		last := fork.Head + 8
		if err := cmp.Or(playPartially(ctx, rec, last), rec.Close(ctx)); err != nil {
			return err
		}
		return checkTicks(ctx, log, fork.Head, last)
	})
}})

func playPartially(ctx context.Context, rec *recorder.Recorder, last ecs.Tick) error {
	positions, errPositions := recorder.Track[string, json.RawMessage](rec, "Position")
	chats, errChats := recorder.Track[string, json.RawMessage](rec, "Chat")
	clock, errClock := recorder.TrackResource[json.RawMessage](rec, "Clock")
	err := errors.Join(errPositions, errChats, errClock)
	for tick := rec.NextTick(); tick <= last && err == nil; tick++ {
		visitor := strconv.Itoa(1 + int(tick)%entities)
		if _, err := rec.Load(ctx, ecs.Selection{Entities: []string{visitor}, Descendants: tick%2 == 0}); err != nil {
			return err
		}
		if got, _ := positions.Get(visitor); ecs.Value(got) != stateAt(tick-1).Value(visitor, "Position") {
			return fmt.Errorf("before tick %d, entity %s is loaded at %s", tick, visitor, got)
		}
		for _, c := range ecs.Diff(stateAt(tick-1), stateAt(tick)) {
			switch value := json.RawMessage(c.After); {
			case c.Entity == "":
				err = errors.Join(err, clock.Set(value))
			case c.Component == "Chat":
				err = errors.Join(err, chats.Set(c.Entity, value))
			case c.After == "":
				err = errors.Join(err, recorder.Despawn(rec, c.Entity))
			default:
				err = errors.Join(err, positions.Set(c.Entity, value))
			}
		}
		err = errors.Join(err, rec.Unload(visitor), rec.Commit(ctx, tick))
	}
	return err
}
