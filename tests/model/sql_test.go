package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// The SQLSTATEs that the public functions raise.
const (
	sqlNotFound   = "WS404"
	sqlOutOfRange = "WS422"
	sqlRunAgain   = "40001" // only on Citus
)

// offsets are how far from a commit's time a question's time may be.
var offsets = []time.Duration{0, -time.Microsecond, time.Microsecond, -time.Hour, time.Hour}

// askSQL runs a query, and answers with a line per row.
func askSQL(query string, args []any, expect func(model) ([]string, refusal)) question {
	return question{
		text:  fmt.Sprintf("%s with %v", query, args),
		model: expect,
		store: func(ctx context.Context, store *eventstore.Store) ([]string, error) {
			for {
				rows, _ := store.Pool().Query(ctx, query, args...)
				lines, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (string, error) {
					cells, err := row.Values()
					return rowLine(cells...), err
				})
				if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != sqlRunAgain {
					return lines, err
				}
			}
		},
	}
}

// rowLine spells a row, from the database or from the model.
func rowLine(cells ...any) string {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case nil:
			texts[i] = "-"
		case time.Time:
			texts[i] = fmt.Sprint(cell.UnixMicro())
		case ecs.Value:
			texts[i] = asJSONB(cell)
		default:
			texts[i] = fmt.Sprint(cell)
		}
	}
	return strings.Join(texts, " | ")
}

// orNull is a name as SQL shows it.
func orNull(name string) any {
	if name == "" {
		return nil
	}
	return name
}

// asJSONB spells a value as PostgreSQL prints jsonb: shorter keys first, spaces
// after punctuation, and U+FFFD for the NUL that it cannot hold.
func asJSONB(value ecs.Value) string {
	var members map[string]json.RawMessage
	var elements []json.RawMessage
	var parts []string
	switch {
	case value == "":
		return "-"
	case json.Unmarshal([]byte(value), &members) == nil:
		byLength := func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) }
		for _, name := range slices.SortedFunc(maps.Keys(members), byLength) {
			parts = append(parts, fmt.Sprintf("%q: %s", name, asJSONB(ecs.Value(members[name]))))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case json.Unmarshal([]byte(value), &elements) == nil:
		for _, element := range elements {
			parts = append(parts, asJSONB(ecs.Value(element)))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return strings.ReplaceAll(string(value), `\u0000`, "\uFFFD")
}

func askSQLState(name string, tick ecs.Tick) question {
	const query = `SELECT entity, component, data::text, version FROM worldstore.state_at($1, $2)
		ORDER BY entity COLLATE "C" NULLS FIRST, component COLLATE "C"`
	return askSQL(query, []any{name, tick}, func(m model) (lines []string, _ refusal) {
		i, refused := m[name].find(ecs.AtTick(tick))
		if refused != accepted {
			return nil, refused
		}
		c := m[name].commits[i]
		for _, k := range c.state.keys() {
			lines = append(lines, rowLine(orNull(k.entity), k.component, c.state[k], c.Version))
		}
		return lines, accepted
	})
}

func askSQLTickAt(name string, at time.Time) question {
	return askSQL(`SELECT worldstore.tick_at($1, $2)`, []any{name, at}, func(m model) ([]string, refusal) {
		i, refused := m[name].find(ecs.AtTime(at))
		if refused != accepted {
			return nil, refused
		}
		return []string{rowLine(m[name].commits[i].Tick)}, accepted
	})
}

func askSQLCommits(name string) question {
	const query = `SELECT tick, time, version, kind::text, inputs::jsonb::text, meta::jsonb::text FROM worldstore.commits WHERE world = $1 ORDER BY tick`
	return askSQL(query, []any{name}, func(m model) (lines []string, _ refusal) {
		for _, c := range m[name].commits {
			lines = append(lines, rowLine(c.Tick, c.Time, c.Version, c.Kind, c.Inputs, c.Meta))
		}
		return lines, accepted
	})
}

func askSQLWorlds() question {
	const query = `SELECT name, first, head, version, fork_tick FROM worldstore.worlds ORDER BY name COLLATE "C"`
	return askSQL(query, nil, func(m model) (lines []string, _ refusal) {
		for _, name := range slices.Sorted(maps.Keys(m)) {
			w := m[name]
			var forkTick any
			if w.forkTick != nil {
				forkTick = *w.forkTick
			}
			lines = append(lines, rowLine(name, w.first().Tick, w.head().Tick, w.head().Version, forkTick))
		}
		return lines, accepted
	})
}

const selectEvents = `SELECT world, tick, 'seq#' || seq, entity, component, data::text, actor, version FROM worldstore.`

// eventRows lists a world's events in a range: those of one entity, or with "" all.
func eventRows(m model, name string, from, to ecs.Tick, entity string) (lines []string) {
	for _, c := range m[name].between(from, to) {
		for seq, e := range c.Events {
			if entity == "" || entity == e.Entity {
				lines = append(lines, rowLine(name, c.Tick, fmt.Sprint("seq#", seq), orNull(e.Entity), e.Component, e.Data, orNull(e.Actor), c.Version))
			}
		}
	}
	return lines
}

func askSQLEvents(name string, from, to ecs.Tick) question {
	const query = selectEvents + `events WHERE world = $1 AND tick BETWEEN $2 AND $3 ORDER BY tick, seq`
	return askSQL(query, []any{name, from, to}, func(m model) ([]string, refusal) {
		return eventRows(m, name, from, to, ""), accepted
	})
}

func askSQLEventsBetween(name string, from, to ecs.Tick) question {
	const query = selectEvents + `events_between($1, $2, $3) ORDER BY tick, seq`
	return askSQL(query, []any{name, from, to}, func(m model) ([]string, refusal) {
		_, refusedFrom := m[name].find(ecs.AtTick(from))
		_, refusedTo := m[name].find(ecs.AtTick(to))
		return eventRows(m, name, from, to, ""), cmp.Or(refusedFrom, refusedTo)
	})
}

func askSQLHistory(name, entity string, to ecs.Tick) question {
	const query = selectEvents + `history($1, $2) WHERE tick <= $3 ORDER BY tick, seq`
	return askSQL(query, []any{name, entity, to}, func(m model) ([]string, refusal) {
		_, refused := m[name].find(ecs.Head())
		return eventRows(m, name, 0, to, entity), refused
	})
}

// askSQLChanges takes "" for any component, entity or actor.
func askSQLChanges(name, component, entity, actor string, from, to ecs.Tick) question {
	const query = `SELECT tick, 'seq#' || seq, entity, component, data::text, actor, version, time
		FROM worldstore.changes($1, $2, $3, $4, $5, $6) ORDER BY tick, seq`
	return askSQL(query, []any{name, orNull(component), orNull(entity), orNull(actor), from, to}, func(m model) (lines []string, _ refusal) {
		for _, c := range m[name].between(from, to) {
			for seq, e := range c.Events {
				if cmp.Or(component, e.Component) == e.Component && cmp.Or(entity, e.Entity) == e.Entity && cmp.Or(actor, e.Actor) == e.Actor {
					lines = append(lines, rowLine(c.Tick, fmt.Sprint("seq#", seq), orNull(e.Entity), e.Component, e.Data, orNull(e.Actor), c.Version, c.Time))
				}
			}
		}
		_, refused := m[name].find(ecs.Head())
		return lines, refused
	})
}

func askSQLSeries(name, component string, step, from, to ecs.Tick) question {
	const query = `SELECT tick, time, entity, data::text FROM worldstore.series($1, $2, $3, $4, $5) ORDER BY tick, entity COLLATE "C" NULLS FIRST`
	return askSQL(query, []any{name, component, step, from, to}, func(m model) (lines []string, _ refusal) {
		w := m[name]
		if _, refused := w.find(ecs.Head()); refused != accepted {
			return nil, refused
		}
		for tick := max(from, w.first().Tick); tick <= min(to, w.head().Tick); tick += step {
			i, _ := w.find(ecs.AtTick(tick))
			for _, k := range w.commits[i].state.keys() {
				if k.component == component {
					lines = append(lines, rowLine(tick, w.commits[i].Time, orNull(k.entity), w.commits[i].state[k]))
				}
			}
		}
		return lines, accepted
	})
}
