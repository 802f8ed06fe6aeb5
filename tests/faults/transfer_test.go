//go:build unix

package faults

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

var travellers = []string{"ann", "bob", "cat", "dan"}

// Travellers go to and fro between two worlds, or are returned, and each is always in one place.
var _ = register(operation{name: "transfer", worlds: worlds[:1], step: func(ctx context.Context, w *worker) (err error) {
	names := []string{w.world + "-home", w.world + "-away"}
	var zones []*recorder.Recorder
	for _, name := range names {
		rec, failed := recorder.Open(ctx, w.store, name, recorder.Config{Takeover: true, Partial: rand.N(2) == 0, Lease: lease})
		if failed != nil {
			return failed
		}
		defer func() { err = cmp.Or(err, rec.Close(ctx)) }()
		zones = append(zones, rec)
	}
	if home := zones[0]; home.NextTick() == 0 {
		var first ecs.Line
		for _, id := range travellers {
			first.Events = append(first.Events, ecs.Event{Entity: id, Component: "Gold", Data: "1"})
		}
		if _, err := home.Write(ctx, first); err != nil {
			return err
		}
		return home.Flush(ctx)
	}
	if err = travel(ctx, w.store, names, zones); err == nil {
		w.report(w.extent.Head)
	}
	return err
}})

func travel(ctx context.Context, store *eventstore.Store, names []string, zones []*recorder.Recorder) error {
	open, err := store.Transfers(ctx, names[0])
	if err == nil && len(open) > 0 && rand.N(2) == 0 {
		_, err = store.ReturnTransfer(ctx, open[0].ID)
	}
	if err == nil {
		_, err = zones[rand.N(2)].ReceiveNow(ctx)
	}
	var places []string
	for i := 0; i < len(zones) && err == nil; i++ {
		for _, id := range travellers {
			if rand.N(3) == 0 && err == nil {
				_, err = zones[i].Move(ctx, names[1-i], ecs.Selection{Entities: []string{id}}, recorder.SendOptions{})
				err = ignore(err, eventstore.ErrNotFound)
			}
		}
		if err == nil && zones[i].NextTick() > 0 {
			var state *ecs.State
			if state, err = zones[i].Log().State(ctx, ecs.Head(), eventstore.Filter{}); err == nil {
				places = append(places, state.IDs()...)
			}
		}
	}
	if err == nil {
		open, err = store.Transfers(ctx, names[0])
	}
	if slices.Sort(places); err == nil && (len(places)+len(open) != len(travellers) || len(slices.Compact(slices.Clone(places))) < len(places)) {
		return fmt.Errorf("the worlds have %v, and %d are under way", places, len(open))
	}
	return err
}
