package model

import (
	"context"
	"strconv"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/projection"
)

// question returns a random question about ticks that the world already has.
// Appending to the world does not change the answer, unless it upgrades it.
func (d dice) question(m model, name string) question {
	w := m[name]
	a, b := d.tick(w), d.tick(w)
	from, to := min(a, b), max(a, b)
	switch d.IntN(15) {
	case 0, 1:
		return askLoad(name, ecs.AtTick(a), d.options(w))
	case 2:
		options := projection.DiffOptions{From: ecs.AtTick(a), To: ecs.AtTick(b), Other: name, Options: d.options(w)}
		options.AsWritten = false
		return askDiff(name, options)
	case 3, 4:
		options := projection.PlayOptions{From: ecs.AtTick(a), To: ecs.AtTick(b), Step: ecs.Tick(pick(d, []int{0, 0, 2, 7})), Options: d.options(w)}
		if options.AsWritten { // the model does not trace chosen components through renames
			options.Selection.Only, options.Selection.Without = nil, nil
			if w.head().Version >= 4 { // nor chosen entities
				options.Selection = ecs.Selection{}
			}
		}
		q := askPlay(name, options)
		if options.AsWritten && w.head().Version < 4 {
			q.untracedFrom = 4
		}
		return q
	case 5:
		return askCommits(name, from, to)
	case 6:
		query := eventstore.HistoryQuery{Actor: pick(d, []string{"", "", "ann"})}
		if !d.oneIn(3) {
			query.Entities = []string{pick(d, entityIDs), pick(d, []string{"", "1"})}
		}
		if d.oneIn(3) {
			query.Components = []string{"Health", pick(d, components[1])}
		}
		return askHistory(name, from, to, query)
	case 7:
		return askSQLState(name, a)
	case 8:
		return askSQLHistory(name, pick(d, entityIDs), to)
	case 9:
		return askSQLEventsBetween(name, from, to)
	case 13:
		return askSQLChanges(name, pick(d, []string{"", "Health"}), pick(d, []string{"", pick(d, entityIDs)}), pick(d, []string{"", "", "ann"}), from, to)
	case 14:
		return askSQLSeries(name, pick(d, components[w.head().Version]), (to-from)/ecs.Tick(1+d.IntN(20))+1, from, to)
	case 10, 11:
		options := projection.FindOptions{From: ecs.AtTick(from), To: ecs.AtTick(to), Bisect: d.oneIn(3), Options: d.options(w)}
		return askFind(name, d.tick(w), options, w)
	}
	return askSQLEvents(name, from, to)
}

// settledQuestion also draws from questions whose answer any write may change.
func (d dice) settledQuestion(m model, name string) question {
	w := m[name]
	at := pick(d, w.commits).Time.Add(pick(d, offsets))
	switch d.IntN(12) {
	case 0:
		return askLoad(name, d.position(w), d.options(w))
	case 1:
		return askLoad(name, ecs.AtTime(at), projection.Options{})
	case 2:
		return askSQLTickAt(name, at)
	case 3:
		other := pick(d, worldNames)
		options := projection.Options{Selection: d.selection(w.head().Version)}
		return askDiff(name, projection.DiffOptions{From: d.position(w), To: d.position(m[other]), Other: other, Options: options})
	case 4:
		moves := []ecs.Tick{d.tick(w)}
		for range 12 {
			moves = append(moves, pick(d, []ecs.Tick{-1, -1, -2, -2, d.tick(w)}))
		}
		return askCursor(name, moves, d.options(w))
	}
	return d.question(m, name)
}

// overview asks about a whole world, in a number of questions that does not grow with it.
func overview(m model, name string) []question {
	w, ok := m[name]
	if !ok {
		return []question{askLoad(name, ecs.Head(), projection.Options{}), askSQLState(name, 0), askSQLEvents(name, 0, 1<<62), askSQLCommits(name)}
	}
	first, head := w.first().Tick, w.head().Tick
	return []question{
		askCommits(name, first, head), askTags(name), askLoad(name, ecs.Head(), projection.Options{}),
		askSQLCommits(name), askSQLEvents(name, 0, head), askSQLState(name, head), askSQLState(name, head+1), askSQLState(name, first-1),
	}
}

// everyTick asks about each commit of a world, in Go and in SQL.
func everyTick(m model, name string) []question {
	w := m[name]
	questions := []question{
		askPlay(name, projection.PlayOptions{From: ecs.First()}),
		askPlay(name, projection.PlayOptions{From: ecs.Head(), To: ecs.First(), Options: projection.Options{AsWritten: true}}),
		askHistory(name, w.first().Tick, w.head().Tick, eventstore.HistoryQuery{}),
		askSQLEventsBetween(name, w.first().Tick, w.head().Tick),
		askSQLChanges(name, "", "", "", 0, w.head().Tick),
		askVerify(name),
		askLostPages(),
	}
	for _, id := range entityIDs {
		questions = append(questions, askSQLHistory(name, id, w.head().Tick))
	}
	for _, c := range w.commits {
		questions = append(questions, askLoad(name, ecs.AtTick(c.Tick), projection.Options{}), askSQLState(name, c.Tick), askSQLTickAt(name, c.Time))
	}
	return questions
}

// askLostPages looks for shared pages that have outlived their last snapshot. Verify finds those that went too soon.
func askLostPages() question {
	const lost = "SELECT count(*) FROM (SELECT family, page FROM worldstore.shared_page EXCEPT SELECT family, shared FROM worldstore.snapshot_page) lost"
	return question{
		text: "the shared pages that no snapshot names",
		store: func(ctx context.Context, store *eventstore.Store) ([]string, error) {
			var pages int
			err := store.Pool().QueryRow(ctx, lost).Scan(&pages)
			return []string{strconv.Itoa(pages)}, err
		},
		model: func(model) ([]string, refusal) { return []string{"0"}, accepted },
	}
}
