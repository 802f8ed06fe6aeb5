// Package report holds the shapes that worldctl prints with --json and that the
// HTTP server answers with. Every key is always present, null where it has no
// value, and lists and maps are never null. Frames and deltas are not here:
// they are recording lines, which package savefile writes.
package report

import (
	"encoding/json"
	"io"
	"iter"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// Write writes a shape as one compact line, with values as they are spelled.
func Write(w io.Writer, shape any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(shape)
}

// Each yields a query's items, or only its error, so that a list is printed as a stream is.
func Each[Item any](items []Item, err error) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		if err != nil {
			yield(*new(Item), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Event is a line of history.
type Event struct {
	Tick      ecs.Tick  `json:"tick"`
	Time      time.Time `json:"time"`
	Version   int       `json:"version"`
	Entity    *string   `json:"entity"`
	Component string    `json:"component"`
	Data      ecs.Value `json:"data"`
	Actor     *string   `json:"actor"`
}

// NewEvent converts a record.
func NewEvent(r eventstore.HistoryEvent) Event {
	return Event{
		Tick: r.Tick, Time: r.Time.UTC(), Version: r.Version,
		Entity: text(r.Entity), Component: r.Component, Data: r.Data, Actor: text(r.Actor),
	}
}

// Change is a line of a diff.
type Change struct {
	Entity    *string   `json:"entity"`
	Component string    `json:"component"`
	Before    ecs.Value `json:"before"`
	After     ecs.Value `json:"after"`
}

// NewChange converts a change.
func NewChange(c ecs.Change) Change {
	return Change{Entity: text(c.Entity), Component: c.Component, Before: c.Before, After: c.After}
}

// text is nil for the empty text.
func text(s string) *string { return when(s != "", s) }

func when[T any](present bool, v T) *T {
	if !present {
		return nil
	}
	return &v
}

// list converts a slice into one that is never nil.
func list[From, To any](from []From, convert func(From) To) []To {
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = convert(v)
	}
	return to
}
