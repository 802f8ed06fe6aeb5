// Package tables keeps a world as typed SQL tables: for each component one table of the present and
// one of its history. It infers the columns, chooses the names, and changes the tables in bulk inside
// a transaction that its caller owns.
//
// The SQL is built here, not by sqlc, because the tables are named and shaped by users' data. Every
// such name goes through identifier or literal.
package tables

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/jsontext"
)

// ErrStale means that the tables cannot take the changes and must be rebuilt.
var ErrStale = errors.New("the tables need a rebuild")

// Target is the tables of one world in one SQL schema. It is not safe for concurrent use.
type Target struct {
	Schema, World string
	// Match, if set, is the pattern of the worlds that share the tables. Those then have a world column.
	Match string

	// expected lists the components that had tables when it last looked, to notice one being dropped.
	expected []string
}

// Update is projection.Update: one tick, with its net changes.
type Update struct {
	ecs.Commit
	Changes []ecs.Change
}

// Table names the tables of one component.
type Table struct{ Component, Present, History string }

// List returns the components that have both their tables, sorted.
func (t *Target) List(ctx context.Context, db Querier) ([]Table, error) {
	pairs, err := t.catalog(ctx, db)
	if err != nil {
		return nil, err
	}
	var list []Table
	for _, component := range slices.Sorted(maps.Keys(pairs)) {
		if p := pairs[component]; p.whole() {
			list = append(list, Table{component, p.present, p.history})
		}
	}
	return list, nil
}

// Check returns [ErrStale] unless the tables can be continued from state: someone may have dropped some.
func (t *Target) Check(ctx context.Context, tx pgx.Tx, state *ecs.State) error {
	pairs, err := t.catalog(ctx, tx)
	if err != nil {
		return err
	}
	if len(pairs) == 0 {
		return ErrStale
	}
	for _, p := range pairs {
		if !p.whole() {
			return ErrStale
		}
	}
	held := map[string]pair{}
	for _, components := range state.All() {
		for _, c := range components {
			if held[c.Name] = pairs[c.Name]; !held[c.Name].whole() {
				return ErrStale
			}
		}
	}
	t.expected = slices.Collect(maps.Keys(pairs))
	if t.shared() {
		return t.checkRows(ctx, tx, held)
	}
	return nil
}

// Apply adds updates, which are in tick order, making and widening tables as they need. The number
// of statements depends on the components, not on the changes.
func (t *Target) Apply(ctx context.Context, tx pgx.Tx, updates []Update) error {
	if !slices.ContainsFunc(updates, func(u Update) bool { return len(u.Changes) > 0 }) {
		return nil
	}
	if t.shared() { // another world's process may be widening the tables
		if err := t.claimSchema(ctx, tx); err != nil {
			return err
		}
	}
	pairs, err := t.writableCatalog(ctx, tx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(t.expected, func(component string) bool { return !pairs[component].whole() }) {
		return ErrStale
	}
	shapes, batches := map[string]*shape{}, map[string]*batch{}
	for _, update := range updates {
		for _, c := range update.Changes {
			if batches[c.Component] == nil {
				shapes[c.Component], batches[c.Component] = new(pairs[c.Component].shape.clone()), &batch{first: map[string]int64{}, seen: map[string]bool{}}
			}
			batches[c.Component].add(update.Tick, c, shapes[c.Component].admit(c.After))
		}
	}

	planned := t.plan(pairs, shapes)
	for _, c := range planned {
		_, known := pairs[c.component]
		dropped := !c.from.whole() && (known || len(batches[c.component].first) > 0)
		if dropped || c.gathers() && !t.shared() { // columns cannot be put together again as they were written
			return ErrStale
		}
		if !known {
			t.expected = append(t.expected, c.component)
		}
	}
	if err := t.create(ctx, tx, planned); err != nil {
		return err
	}
	if err := t.lock(ctx, tx, altered(planned)); err != nil {
		return err
	}
	for _, c := range planned {
		if err := t.extend(ctx, tx, c, batches[c.component]); err != nil {
			return fmt.Errorf("table %q: %w", c.to.present, err)
		}
	}
	return nil
}

func (t *Target) extend(ctx context.Context, tx pgx.Tx, c change, b *batch) error {
	if !c.from.shape.equal(c.to.shape) {
		if err := run(ctx, tx, slices.Concat(t.alterations(c, false), t.indexes(c), t.comments(c.component, c.to))); err != nil {
			return err
		}
	}
	return t.fill(ctx, tx, c.to, b)
}

// admit widens the shape for a value, if there is one, and returns it in a form that jsonb accepts.
func (s *shape) admit(value ecs.Value) string {
	if value == "" {
		return ""
	}
	text, _ := jsontext.ForJSONB(string(value))
	s.observe(text)
	return text
}

// plan pairs each component's tables with the shape that they need, sorted by component so that
// the same data always gets the same names.
func (t *Target) plan(pairs map[string]pair, shapes map[string]*shape) []change {
	var planned []change
	for _, component := range slices.Sorted(maps.Keys(shapes)) {
		c := change{component: component, from: pairs[component], to: pairs[component]}
		c.to.shape = *shapes[component]
		c.to.shape.WithWorld = t.shared()
		planned = append(planned, c)
	}
	return planned
}

// altered lists the existing tables whose columns change.
func altered(planned []change) []string {
	var tables []string
	for _, c := range planned {
		if c.alters() {
			tables = append(tables, c.from.existing()...)
		}
	}
	return tables
}

func (t *Target) qualify(table string) string { return identifier(t.Schema, table) }

// onEach returns a piece of SQL for each table, with its name between two texts.
func (t *Target) onEach(before string, tables []string, after string) []string {
	pieces := make([]string, len(tables))
	for i, table := range tables {
		pieces[i] = before + t.qualify(table) + after
	}
	return pieces
}
