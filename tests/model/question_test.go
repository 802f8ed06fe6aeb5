package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// question is something to ask both the store and the model. An answer is lines
// of text, so that one comparison serves every question and a failure reads well.
type question struct {
	text  string
	store func(context.Context, *eventstore.Store) ([]string, error)
	model func(model) ([]string, refusal)
	// untracedFrom, if set, is the version from which an upgrade changes the answer in a way that the model does not follow.
	untracedFrom int
}

func (q question) ask(ctx context.Context, store *eventstore.Store) []string {
	lines, err := q.store(ctx, store)
	if err != nil {
		return []string{"error: " + string(classify(err))}
	}
	return lines
}

func (q question) expect(m model) []string {
	lines, refused := q.model(m)
	if refused != accepted {
		return []string{"error: " + string(refused)}
	}
	return lines
}

// classify names an error's class, or else repeats it, so that it matches nothing.
func classify(err error) refusal {
	var sqlErr *pgconn.PgError
	switch {
	case err == nil:
		return accepted
	case errors.Is(err, eventstore.ErrRewound):
		return replaced
	case errors.Is(err, eventstore.ErrNotFound), errors.As(err, &sqlErr) && sqlErr.Code == sqlNotFound:
		return notFound
	case errors.Is(err, eventstore.ErrOutOfRange), sqlErr != nil && sqlErr.Code == sqlOutOfRange:
		return outOfRange
	case errors.Is(err, eventstore.ErrExists):
		return exists
	case errors.Is(err, eventstore.ErrConflict):
		return conflict
	case errors.Is(err, ecs.ErrInvalid):
		return invalid
	}
	return refusal(err.Error())
}

func stateLines(tick ecs.Tick, version int, state values) []string {
	lines := []string{fmt.Sprintf("tick %d, version %d", tick, version)}
	for _, k := range state.keys() {
		lines = append(lines, fmt.Sprintf("@%d %s.%s = %s", tick, k.entity, k.component, state[k]))
	}
	return lines
}

func headerLine(c ecs.Commit) string {
	return fmt.Sprintf("commit %d at %d, version %d, %s, inputs %s, meta %s", c.Tick, c.Time.UnixMicro(), c.Version, c.Kind, c.Inputs, c.Meta)
}

func eventLine(c ecs.Commit, e ecs.Event) string {
	return fmt.Sprintf("@%d v%d %s.%s = %s by %q", c.Tick, c.Version, e.Entity, e.Component, e.Data, e.Actor)
}

func changeLines(changes []ecs.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("%s.%s: %s to %s", c.Entity, c.Component, c.Before, c.After))
	}
	slices.Sort(lines)
	return lines
}

func changesBetween(from, to values) (changes []ecs.Change) {
	for _, e := range eventsBetween(from, to, "") {
		changes = append(changes, ecs.Change{Entity: e.Entity, Component: e.Component, Before: from[key{e.Entity, e.Component}], After: e.Data})
	}
	return changes
}

// options returns one of the three ways to choose a version, with a selection.
func (d dice) options(w world) projection.Options {
	switch d.IntN(3) {
	case 0:
		return projection.Options{AsWritten: true, Selection: d.selection(w.head().Version)}
	case 1:
		version := max(w.head().Version, newestVersion-d.IntN(3))
		return projection.Options{Schema: schema.Until(version), Selection: d.selection(version)}
	}
	return projection.Options{Selection: d.selection(w.head().Version)}
}

// wanted returns the version that options ask for, or 0 for as written.
func wanted(options projection.Options, w world) int {
	switch {
	case options.AsWritten:
		return 0
	case options.Schema != nil:
		return options.Schema.Version()
	}
	return w.head().Version
}

func (w world) show(c commit, options projection.Options) (values, int) {
	version := cmp.Or(wanted(options, w), c.Version)
	state := c.in(version)
	return state.where(selectsInAny(options.Selection, state)), version
}

func askLoad(name string, pos ecs.Position, options projection.Options) question {
	return question{
		text: fmt.Sprintf("Load(%q, %v, %+v)", name, pos, options),
		store: func(ctx context.Context, store *eventstore.Store) ([]string, error) {
			state, err := projection.Load(ctx, store, name, pos, options)
			if err != nil {
				return nil, err
			}
			return stateLines(state.Tick, state.Version, valuesOf(state)), nil
		},
		model: func(m model) ([]string, refusal) {
			i, refused := m[name].find(pos)
			if refused != accepted {
				return nil, refused
			}
			state, version := m[name].show(m[name].commits[i], options)
			return stateLines(m[name].commits[i].Tick, version, state), accepted
		},
	}
}

func askDiff(name string, options projection.DiffOptions) question {
	return question{
		text: fmt.Sprintf("Diff(%q, %+v)", name, options),
		store: func(ctx context.Context, store *eventstore.Store) ([]string, error) {
			changes, err := projection.Diff(ctx, store, name, options)
			return changeLines(changes), err
		},
		model: func(m model) ([]string, refusal) {
			a, b := m[name], m[options.Other]
			if len(b.commits) == 0 {
				return nil, notFound
			}
			i, refusedFrom := a.find(options.From)
			j, refusedTo := b.find(options.To)
			if refused := cmp.Or(refusedFrom, refusedTo); refused != accepted {
				return nil, refused
			}
			version := max(wanted(options.Options, a), wanted(options.Options, b))
			from, to := a.commits[i].in(version), b.commits[j].in(version)
			keep := selectsInAny(options.Selection, from, to)
			return changeLines(changesBetween(from.where(keep), to.where(keep))), accepted
		},
	}
}

// askPlay folds the lines of a clip, and answers with the state after each.
func askPlay(name string, options projection.PlayOptions) question {
	return question{
		text: fmt.Sprintf("Play(%q, %+v)", name, options),
		store: func(ctx context.Context, store *eventstore.Store) (lines []string, _ error) {
			var state *ecs.State
			for line, err := range projection.Play(ctx, store, name, options) {
				if err != nil {
					return nil, err
				}
				if (state == nil) != (line.Frame != nil) {
					return nil, fmt.Errorf("tick %d: only the first line should be a frame", line.Tick)
				}
				if line.Frame != nil {
					state = line.Frame
				} else {
					state.Apply(line.Commit)
				}
				lines = append(lines, fmt.Sprint(headerLine(line.Commit), ", upgraded ", line.Upgraded))
				lines = append(lines, stateLines(state.Tick, state.Version, valuesOf(state))...)
			}
			return lines, nil
		},
		model: func(m model) (lines []string, _ refusal) {
			w := m[name]
			i, refusedFrom := w.find(options.From)
			j, refusedTo := w.find(options.To)
			if refused := cmp.Or(refusedFrom, refusedTo); refused != accepted {
				return nil, refused
			}
			version := wanted(options.Options, w)
			var states []values
			for _, c := range w.commits[min(i, j) : max(i, j)+1] {
				states = append(states, c.in(cmp.Or(version, w.head().Version)))
			}
			keep, previous := selectsInAny(options.Selection, states...), newestVersion
			for n, c := range w.stops(i, j, options.Step) {
				header := c.Commit
				if n > 0 && header.Kind == ecs.KindBase {
					header.Kind = ecs.KindTick
				}
				header.Version = cmp.Or(version, c.Version)
				lines = append(lines, fmt.Sprint(headerLine(header), ", upgraded ", header.Version > previous))
				lines = append(lines, stateLines(c.Tick, header.Version, c.in(header.Version).where(keep))...)
				previous = header.Version
			}
			return lines, accepted
		},
	}
}

// stops returns the commits shown when playing from one index to another: each
// one that is the last at or before a whole number of steps, and the final one.
func (w world) stops(from, to int, step ecs.Tick) (shown []commit) {
	origin, step := w.commits[from].Tick, max(step, 1)
	for i := min(from, to); i <= max(from, to); i++ {
		wait := ((origin-w.commits[i].Tick)%step + step) % step
		if i == from || i == to || w.commits[i].Tick+wait < w.commits[i+1].Tick {
			shown = append(shown, w.commits[i])
		}
	}
	if to < from {
		slices.Reverse(shown)
	}
	return shown
}

// askCursor starts at the first tick given. After that, -1 is a step back, -2 a
// step forward, and anything else a seek.
func askCursor(name string, moves []ecs.Tick, options projection.Options) question {
	return question{
		text: fmt.Sprintf("Cursor(%q, %+v) through %v", name, options, moves),
		store: func(ctx context.Context, store *eventstore.Store) (lines []string, _ error) {
			cursor, err := projection.NewCursor(ctx, store, name, ecs.AtTick(moves[0]), options)
			for _, move := range moves[1:] {
				if err != nil {
					break
				}
				var changes []ecs.Change
				switch move {
				case -1:
					changes, _, err = cursor.Prev(ctx)
				case -2:
					changes, _, err = cursor.Next(ctx)
				default:
					changes, err = cursor.Seek(ctx, ecs.AtTick(move))
				}
				state := cursor.State()
				lines = slices.Concat(lines, changeLines(changes), stateLines(state.Tick, state.Version, valuesOf(state)))
			}
			return lines, err
		},
		model: func(m model) (lines []string, refused refusal) {
			w, i := m[name], 0
			var before values
			for n, move := range moves {
				switch move {
				case -1:
					i = max(i-1, 0)
				case -2:
					i = min(i+1, len(w.commits)-1)
				default:
					if i, refused = w.find(ecs.AtTick(move)); refused != accepted {
						return nil, refused
					}
				}
				state, version := w.show(w.commits[i], options)
				if n > 0 {
					lines = slices.Concat(lines, changeLines(changesBetween(before, state)), stateLines(w.commits[i].Tick, version, state))
				}
				before = state
			}
			return lines, accepted
		},
	}
}

// askLog opens a world's log for a question about it.
func askLog(name, text string, ask func(context.Context, *eventstore.Log) ([]string, error), expect func(world) ([]string, refusal)) question {
	return question{
		text: fmt.Sprintf("%s of %q", text, name),
		store: func(ctx context.Context, store *eventstore.Store) ([]string, error) {
			log, err := store.Log(ctx, name)
			if err != nil {
				return nil, err
			}
			return ask(ctx, log)
		},
		model: func(m model) ([]string, refusal) {
			if _, ok := m[name]; !ok {
				return nil, notFound
			}
			return expect(m[name])
		},
	}
}

func commitLines(c ecs.Commit) []string {
	lines := []string{headerLine(c)}
	for _, e := range c.Events {
		lines = append(lines, eventLine(c, e))
	}
	return lines
}

func askCommits(name string, from, to ecs.Tick) question {
	return askLog(name, fmt.Sprintf("Commits(%d, %d)", from, to), func(ctx context.Context, log *eventstore.Log) (lines []string, _ error) {
		for c, err := range log.Commits(ctx, from, to) {
			if err != nil {
				return nil, err
			}
			lines = append(lines, commitLines(c)...)
		}
		return lines, nil
	}, func(w world) (lines []string, _ refusal) {
		if from < w.first().Tick {
			return nil, outOfRange
		}
		for _, c := range w.between(from, to) {
			lines = append(lines, commitLines(c.Commit)...)
		}
		return lines, accepted
	})
}

func askHistory(name string, from, to ecs.Tick, query eventstore.HistoryQuery) question {
	return askLog(name, fmt.Sprintf("History(%d, %d, %+v)", from, to, query), func(ctx context.Context, log *eventstore.Log) (lines []string, _ error) {
		for r, err := range log.History(ctx, from, to, query) {
			if err != nil {
				return nil, err
			}
			lines = append(lines, eventLine(ecs.Commit{Tick: r.Tick, Version: r.Version}, r.Event)+fmt.Sprint(" at ", r.Time.UnixMicro()))
		}
		return lines, nil
	}, func(w world) (lines []string, _ refusal) {
		if from < w.first().Tick {
			return nil, outOfRange
		}
		among := func(list []string, name string) bool { return list == nil || slices.Contains(list, name) }
		for _, c := range w.between(from, to) {
			for _, e := range c.Events {
				if among(query.Entities, e.Entity) && among(query.Components, e.Component) && (query.Actor == "" || query.Actor == e.Actor) {
					lines = append(lines, eventLine(c.Commit, e)+fmt.Sprint(" at ", c.Time.UnixMicro()))
				}
			}
		}
		return lines, accepted
	})
}

func askTags(name string) question {
	return askLog(name, "Tags", func(ctx context.Context, log *eventstore.Log) (lines []string, _ error) {
		tags, err := log.Tags(ctx)
		for _, tag := range tags {
			lines = append(lines, fmt.Sprint(tag.Name, " ", tag.Tick))
		}
		slices.Sort(lines)
		return lines, err
	}, func(w world) (lines []string, _ refusal) {
		for tag, tick := range w.tags {
			lines = append(lines, fmt.Sprint(tag, " ", tick))
		}
		slices.Sort(lines)
		return lines, accepted
	})
}

func askVerify(name string) question {
	return askLog(name, "Verify", func(ctx context.Context, log *eventstore.Log) (lines []string, _ error) {
		report, err := log.Verify(ctx, eventstore.VerifyOptions{})
		for _, problem := range report.Problems {
			lines = append(lines, fmt.Sprintf("%+v", problem))
		}
		return lines, err
	}, func(world) ([]string, refusal) { return nil, accepted })
}

// mismatch describes the first difference between two answers.
func mismatch(text string, got, want []string) error {
	if slices.Equal(got, want) {
		return nil
	}
	i := 0
	for i < min(len(got), len(want)) && got[i] == want[i] {
		i++
	}
	excerpt := func(lines []string) string { return strings.Join(lines[i:min(i+4, len(lines))], "\n         ") }
	return fmt.Errorf("%s differs from line %d on, of %d and %d:\n  store: %s\n  model: %s", text, i+1, len(got), len(want), excerpt(got), excerpt(want))
}
