package report

import (
	"slices"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/recorder"
)

// Move is the answer of move.
type Move struct {
	Transfer  string            `json:"transfer"`
	Entities  int               `json:"entities"`
	Delivered bool              `json:"delivered"`
	IDs       map[string]string `json:"ids,omitempty"` // given out by a delivery with new ids
	Warnings  []Warning         `json:"warnings,omitempty"`
}

// NewMove converts a departure and its arrival, which is zero while it waits or if another writer took it in.
func NewMove(d recorder.Departure, arrival recorder.Arrival, delivered bool) Move {
	return Move{d.Transfer, len(d.Entities), delivered, arrival.IDs, list(slices.Concat(d.Warnings, arrival.Warnings), newWarning)}
}

// Transfer is a line of transfers. An end is null for a caller who may not know of it.
type Transfer struct {
	Transfer string    `json:"transfer"`
	From     *string   `json:"from"`
	To       *string   `json:"to"`
	Entities int       `json:"entities"`
	Sent     time.Time `json:"sent"`
	Returned bool      `json:"returned"`
	Problem  *string   `json:"problem"`
}

// NewTransfer converts a transfer that is under way.
func NewTransfer(t eventstore.Transfer) Transfer {
	return Transfer{t.ID, text(t.From), text(t.To), t.Entities, t.Sent.UTC(), t.Returned, text(t.Problem)}
}

// Return is the answer of transfers --return.
type Return struct {
	Transfer
	Delivered bool `json:"delivered"`
}

// Arrival is a line of transfers --receive.
type Arrival struct {
	Transfer string            `json:"transfer"`
	Entities int               `json:"entities"`
	IDs      map[string]string `json:"ids,omitempty"`
}

// NewArrival converts an arrival.
func NewArrival(a recorder.Arrival) Arrival { return Arrival{a.Transfer, len(a.Entities), a.IDs} }
