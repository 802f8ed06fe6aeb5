package ops

import (
	"context"
	"errors"
	"slices"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/errkind"
	"github.com/worldstore/worldstore/recorder"
)

// forTransfer opens no more of a world than a transfer touches, unless the server holds it already.
func (s *Session) forTransfer(force bool) Opening {
	_, fresh := s.Writers.(FreshWriters)
	return Opening{Partial: fresh, Force: force}
}

// Move says which entities to transfer, and how. Force fences the sender's writer, never the receiver's.
type Move struct {
	Selection ecs.Selection
	recorder.SendOptions
	Force bool
}

// Move transfers entities, and delivers them if it can.
func (s *Session) Move(ctx context.Context, from, to string, m Move) (report.Move, error) {
	// A game may send to a world that is yet to be made, but here that is a slip.
	if _, err := s.Store.Log(ctx, to); err != nil {
		return report.Move{}, err
	}
	var left recorder.Departure
	err := s.Writers.Use(ctx, from, s.forTransfer(m.Force), func(rec *recorder.Recorder) (err error) {
		left, err = rec.Move(ctx, to, m.Selection, m.SendOptions)
		return err
	})
	if err != nil {
		return report.Move{}, err
	}
	arrival, delivered := s.deliver(ctx, to, left.Transfer)
	return report.NewMove(left, arrival, delivered), nil
}

// Receive takes in what waits for a world.
func (s *Session) Receive(ctx context.Context, world string) (arrivals []recorder.Arrival, err error) {
	err = s.Writers.Use(ctx, world, s.forTransfer(false), func(rec *recorder.Recorder) (err error) {
		arrivals, err = rec.ReceiveNow(ctx)
		return err
	})
	return arrivals, err
}

// deliver has a world receive, and warns if the transfer still waits. That is no failure, since
// the entities are safe. There is no arrival if another writer took them in.
func (s *Session) deliver(ctx context.Context, world, id string) (arrival recorder.Arrival, delivered bool) {
	arrivals, failure := s.Receive(ctx, world)
	if i := slices.IndexFunc(arrivals, func(a recorder.Arrival) bool { return a.Transfer == id }); i >= 0 && failure == nil {
		return arrivals[i], true
	}
	open, err := s.Store.Transfers(ctx, world)
	switch i := slices.IndexFunc(open, func(t eventstore.Transfer) bool { return t.ID == id }); {
	case err != nil:
		s.warnf("transfer %s may still wait: %v", id, err)
	case i < 0:
		return arrival, true
	case open[i].Problem != "":
		s.warnf("transfer %s waits: %s", id, open[i].Problem)
	case failure == nil || errors.Is(failure, eventstore.ErrBusy):
		s.warnf("transfer %s waits for the live writer of %s to receive it", id, world)
	default:
		s.warnf("transfer %s waits: %v", id, failure)
	}
	return arrival, false
}

// Transfers lists those under way from or to a world, or all if world is "". A name
// with none and no world is an error, since an empty list would hide a slip.
// A receiver that is missing refuses nothing, so that problem is found here.
func (s *Session) Transfers(ctx context.Context, world string) ([]eventstore.Transfer, error) {
	open, err := s.Store.Transfers(ctx, world)
	if err == nil && len(open) == 0 && world != "" {
		_, err = s.Store.Log(ctx, world)
	}
	if err != nil || len(open) == 0 {
		return nil, err
	}
	worlds, err := s.worldNames(ctx)
	if err != nil {
		return nil, err
	}
	for i, t := range open {
		if !t.Returned && !worlds[t.To] {
			open[i].Problem = "no world has that name"
		}
	}
	return open, nil
}

// Return sends a transfer back, and delivers it if it can. It must be one of world's, unless
// that is "", and may must accept the name of its sender.
func (s *Session) Return(ctx context.Context, world, id string, may func(sender string) bool) (report.Return, error) {
	open, err := s.Transfers(ctx, world)
	if err != nil {
		return report.Return{}, err
	}
	if !slices.ContainsFunc(open, func(t eventstore.Transfer) bool { return t.ID == id && may(t.From) }) {
		return report.Return{}, errkind.Errorf(eventstore.ErrNotFound, "there is no transfer %q to return; it may have arrived", id)
	}
	t, err := s.Store.ReturnTransfer(ctx, id)
	if err != nil {
		return report.Return{}, err
	}
	_, delivered := s.deliver(ctx, t.From, id)
	return report.Return{Transfer: report.NewTransfer(t), Delivered: delivered}, nil
}
