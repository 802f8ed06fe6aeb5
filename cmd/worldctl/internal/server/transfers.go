package server

import (
	"cmp"
	"context"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/ops"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/panics"
	"github.com/worldstore/worldstore/internal/base/retry"
	"github.com/worldstore/worldstore/recorder"
)

// receiveInterval is how often the server looks for transfers, while it has any world.
const receiveInterval = 200 * time.Millisecond

func move(ctx context.Context, c *call) error {
	c.require("to")
	to, m := c.text("to"), ops.Move{Selection: c.selection(), SendOptions: recorder.SendOptions{NewIDs: c.flag("new-ids")}, Force: c.flag("force")}
	if err := cmp.Or(c.err, c.grant.reach(to)); err != nil {
		return err
	}
	return c.answer(c.ops.Move(ctx, c.world, to, m))
}

func listTransfers(ctx context.Context, c *call) error {
	open := only(report.Each(c.ops.Transfers(ctx, c.world)), func(t eventstore.Transfer) bool { return c.grant.covers(t.From) || c.grant.covers(t.To) })
	return answerLines(c, open, func(t eventstore.Transfer) report.Transfer { return c.grant.showTransfer(report.NewTransfer(t)) })
}

func returnTransfer(ctx context.Context, c *call) error {
	if c.err != nil {
		return c.err
	}
	r, err := c.ops.Return(ctx, c.world, c.request.PathValue("name"), c.grant.covers)
	if err == nil {
		r.Transfer = c.grant.showTransfer(r.Transfer)
	}
	return c.answer(r, err)
}

func receive(ctx context.Context, c *call) error {
	return answerLines(c, report.Each(c.ops.Receive(ctx, c.world)), report.NewArrival)
}

// showTransfer hides an end from a caller who may not know of it, and the problem, which may tell of that end.
func (g grant) showTransfer(t report.Transfer) report.Transfer {
	for _, end := range []**string{&t.From, &t.To} {
		if !g.covers(**end) {
			*end, t.Problem = nil, nil
		}
	}
	return t
}

// startReceiving has the worlds that are held take their transfers in, since no command can. It returns how to stop.
func (ws *writers) startReceiving(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for retry.Sleep(ctx, receiveInterval) == nil {
			if err := panics.Log(ws.config.Logger, panics.Catch(func() error { return ws.receiveAll(ctx) })); err != nil {
				ws.config.Logger.Debug("receiving transfers failed", "error", err)
			}
		}
	}()
	return func() { cancel(); <-done }
}

func (ws *writers) receiveAll(ctx context.Context) error {
	ws.mu.Lock()
	none := len(ws.worlds) == 0
	ws.mu.Unlock()
	if none {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, ws.config.Timeout)
	defer cancel()
	open, err := ws.store.Transfers(ctx, "")
	untried := map[string]bool{}
	for _, t := range open {
		if t.Returned {
			t.To = t.From
		}
		untried[t.To] = untried[t.To] || t.Problem == ""
	}
	for name, untried := range untried {
		if !ws.wantsTransfers(name, untried) {
			continue
		}
		err = cmp.Or(err, ws.inTurn(ctx, name, func(w *writer) error {
			w.requested.Store(false)
			if !w.held {
				return nil
			}
			return ws.write(ctx, w, ops.Opening{Packed: w.packed}, func(rec *recorder.Recorder) error {
				_, err := rec.ReceiveNow(ctx)
				return err
			})
		}))
	}
	return err
}

// wantsTransfers reports whether a world is held and worth a try. What it has refused is
// tried again only after another request, or else the tries would keep it held for ever.
func (ws *writers) wantsTransfers(name string, untried bool) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := ws.worlds[name]
	// With no users, nobody has the turn. With some, held is read once it is ours.
	return w != nil && (w.users > 0 || w.held) && (untried || w.requested.Load())
}
