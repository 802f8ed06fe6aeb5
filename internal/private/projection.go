package private

import "context"

// Projected is a SQL schema with tables that package projection keeps for a world.
type Projected struct{ Into, World string }

// Package projection sets these. Both take an *eventstore.Store.
var (
	// ListProjected finds them all, in order, whether or not the world or its checkpoint is still there.
	ListProjected func(ctx context.Context, store any) ([]Projected, error)
	// DropUnused drops the tables of the chosen components, and the columns of the chosen keys, that hold
	// no value. Tables that worlds share need it to forget a name, since a rebuild leaves theirs in place.
	DropUnused func(ctx context.Context, store any, p Projected, chosen func(name string) bool) error
)
