package projection_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
)

// journal is a model with a row for each call of Apply, so that a tick given twice would show.
// If before is set, it runs first and may fail the call.
func journal(before func(pgx.Tx, projection.Update) error) projection.ReadModel {
	return projection.ReadModel{
		Name: "journal",
		Reset: func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "CREATE TABLE IF NOT EXISTS journal (tick bigint, changes text); DELETE FROM journal")
			return err
		},
		Apply: func(ctx context.Context, tx pgx.Tx, u projection.Update) error {
			if before != nil {
				if err := before(tx, u); err != nil {
					return err
				}
			}
			_, err := tx.Exec(ctx, "INSERT INTO journal VALUES ($1, $2)", u.Tick, spellEvents(eventsOf(u.Changes)))
			return err
		},
	}
}

const readJournal = "SELECT tick, changes FROM journal ORDER BY tick"

func catchUp(t *testing.T, model projection.ReadModel, store *eventstore.Store) projection.Status {
	t.Helper()
	status, err := model.Run(t.Context(), store, "w", projection.RunOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return status
}

func keepFollowing(t *testing.T, model projection.ReadModel, store *eventstore.Store) {
	keepRunning(t, func(ctx context.Context) error {
		_, err := model.Run(ctx, store, "w", projection.RunOptions{Follow: true})
		return err
	})
}

func TestReadModelResumesAndRebuilds(t *testing.T) {
	t.Parallel()
	store := process(t, pgtest.New(t), eventstore.Config{}, oneConnection)
	g := startGame(t, store, "w")
	if got := catchUp(t, journal(nil), store); got != (projection.Status{Name: "journal", Tick: -1, Head: -1}) {
		t.Errorf("on an empty world: %+v", got)
	}
	g.commit(0, "a.N=0", "a.N=1").commit(4)
	if got := catchUp(t, journal(nil), store); got != (projection.Status{Name: "journal", Tick: 4, Head: 4, Version: 1, Rebuilt: true}) {
		t.Errorf("first run: %+v", got)
	}
	g.commit(5, "a.N")
	if got := must(projection.Statuses(t.Context(), store, "w")); !slices.Equal(got, []projection.Status{{Name: "journal", Tick: 4, Head: 5, Version: 1}}) {
		t.Errorf("statuses: %+v", got)
	}
	if got := catchUp(t, journal(nil), store); got.Tick != 5 || got.Rebuilt {
		t.Errorf("second run: %+v", got)
	}
	expectSQL(t, store, readJournal, "0,a.N=1; 4,; 5,a.N")

	sqlText(t, store, "UPDATE journal SET changes = 'wrong'")
	must(journal(nil).Run(t.Context(), store, "w", projection.RunOptions{Rebuild: true}))
	expectSQL(t, store, readJournal, "0,a.N=1; 4,; 5,a.N")
}

func TestReadModelStopsAtAHandlersError(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").count(0, 0)
	catchUp(t, journal(nil), store)
	g.count(1, 2)
	for want, fail := range map[error]func(pgx.Tx) error{
		eventstore.ErrConflict: func(pgx.Tx) error { return eventstore.ErrConflict }, // the handler's own, and no reason to go on
		ecs.ErrInvalid:         func(tx pgx.Tx) error { return tx.Commit(t.Context()) },
	} {
		model := journal(func(tx pgx.Tx, u projection.Update) error {
			if u.Tick == 2 {
				return fail(tx)
			}
			return nil
		})
		for _, options := range []projection.RunOptions{{Follow: true}, {Rebuild: true}} {
			status, err := model.Run(t.Context(), store, "w", options)
			if !errors.Is(err, want) || !strings.Contains(err.Error(), `"journal" of world "w": tick 2`) || status.Tick != 0 {
				t.Fatalf("got %+v, %v", status, err)
			}
			expectSQL(t, store, readJournal, "0,a.N=0")
		}
	}
	catchUp(t, journal(nil), store)
	expectSQL(t, store, readJournal, "0,a.N=0; 1,a.N=1; 2,a.N=2")
}

func TestReadModelRefusesMistakes(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	startGame(t, store, "w").count(0, 0)
	for _, spoil := range []func(*projection.ReadModel){
		func(m *projection.ReadModel) { m.Name = "" },
		func(m *projection.ReadModel) { m.Name = "a\x00" },
		func(m *projection.ReadModel) { m.Name = "project:game" },
		func(m *projection.ReadModel) { m.Apply = nil },
		func(m *projection.ReadModel) { m.Version = -1 },
	} {
		model := journal(nil)
		spoil(&model)
		if _, err := model.Run(t.Context(), store, "w", projection.RunOptions{}); !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("%+v: %v", model, err)
		}
	}
	if err := projection.Forget(t.Context(), store, "w", "journal"); !errors.Is(err, eventstore.ErrNotFound) {
		t.Errorf("forgetting what was never run: %v", err)
	}
}

func TestReadModelAppliesEachTickOnceThroughLostConnections(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store, proxy := process(t, url, eventstore.Config{}), pgtest.NewProxy(t, url)
	g := startGame(t, store, "w").count(0, 0)
	var struck atomic.Int64
	keepFollowing(t, journal(func(_ pgx.Tx, u projection.Update) error {
		if u.Tick == 0 || struck.Swap(int64(u.Tick)) == int64(u.Tick) {
			return nil
		}
		switch u.Tick % 3 {
		case 0:
			proxy.Cut()
		case 1:
			proxy.LoseCommitReply()
		case 2:
			held := proxy.HoldCommit()
			go held.Drop()
		}
		return nil
	}), process(t, proxy.URL(), briskly))
	for tick := range ecs.Tick(6) {
		waitForCheckpoint(t, store, "w", tick)
		g.count(tick+1, tick+1)
	}
	waitForCheckpoint(t, store, "w", 6)
	expectSQL(t, store, "SELECT tick FROM journal ORDER BY 1", "0; 1; 2; 3; 4; 5; 6")
}

func TestReadModelRunByThreeProcessesAtOnce(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store := process(t, url, eventstore.Config{})
	g := startGame(t, store, "w")
	for range 3 {
		keepFollowing(t, journal(nil), process(t, url, eventstore.Config{}))
	}
	g.count(0, 0)
	waitForCheckpoint(t, store, "w", 0)
	g.count(1, 99)
	waitForCheckpoint(t, store, "w", 99)
	expectSQL(t, store, "SELECT count(*), count(DISTINCT tick) FROM journal WHERE changes = 'a.N=' || tick", "100,100")
}

func TestReadModelStartsAgainAfterARewind(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").count(0, 2)
	catchUp(t, journal(nil), store)
	// The rewind comes in the middle of a step, and does not wait for it.
	entered, rewound := make(chan struct{}), make(chan struct{})
	keepFollowing(t, journal(func(_ pgx.Tx, u projection.Update) error {
		if u.Tick == 3 {
			close(entered)
			<-rewound
		}
		return nil
	}), store)
	g.count(3, 3)
	<-entered
	g.rewind(1)
	close(rewound)
	startGame(t, store, "w").commit(2, "b.N=2").commit(4)
	waitForCheckpoint(t, store, "w", 4)
	expectSQL(t, store, readJournal, "0,a.N=0; 1,a.N=1; 2,b.N=2; 4,")
	if left := must(projection.Statuses(t.Context(), store, "abandoned")); len(left) > 0 {
		t.Errorf("the old history keeps checkpoints of tables that no longer hold it: %+v", left)
	}
}

func TestReadModelIsRebuiltWhenTheVersionRises(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(0, 1, events("a.Pos=1")).write()
	catchUp(t, journal(nil), s.store)
	s.add(1, 2, events("a.Position=2")).write()
	if got := catchUp(t, journal(nil), s.store); !got.Rebuilt || got.Version != 2 {
		t.Errorf("got %+v", got)
	}
	expectSQL(t, s.store, readJournal, "0,a.Position=1; 1,a.Position=2")

	newer := journal(nil)
	newer.Schema = gameSchema
	catchUp(t, newer, s.store)
	if _, err := journal(nil).Run(t.Context(), s.store, "w", projection.RunOptions{}); !errors.Is(err, ecs.ErrInvalid) {
		t.Errorf("an older build took the model over: %v", err)
	}
}

func TestAnOldValueIsUpcastAlikeByEveryReader(t *testing.T) {
	t.Parallel()
	s := newStory(t, newStore(t), "w").add(0, 1, nil).add(1, 1, events(`a.Health={"hp":18446744073709551615}`)).add(2, 3, nil).write()
	const want = `a.Health={"current":18446744073709551615}`
	catchUp(t, journal(nil), s.store)
	must(projection.Project(t.Context(), s.store, "w", projection.ProjectOptions{Into: "game"}))
	w := watch(t, s.store, "w", projection.FollowOptions{From: ecs.First()})
	w.next()
	for reader, got := range map[string]string{
		"load":       spell(s.load(ecs.AtTick(1), projection.Options{})),
		"diff":       spellEvents(eventsOf(must(projection.Diff(t.Context(), s.store, "w", projection.DiffOptions{From: ecs.First(), To: ecs.AtTick(1)})))),
		"play":       spellEvents(collect(t, projection.Play(t.Context(), s.store, "w", projection.PlayOptions{From: ecs.First()}))[1].Events),
		"follow":     spellEvents(w.next().Events),
		"read model": sqlText(t, s.store, "SELECT changes FROM journal WHERE tick = 1"),
		"tables":     fmt.Sprintf(`a.Health={"current":%s}`, sqlText(t, s.store, `SELECT current FROM game."Health_history" WHERE from_tick = 1`)),
	} {
		if got != want {
			t.Errorf("%s gives %s", reader, got)
		}
	}
}

func TestPruneStopsAtAReadModel(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").commit(0, "rock.N=0").count(1, 2)
	catchUp(t, journal(nil), store)
	g.count(3, 5)
	if report := g.prune(4); report.First != 2 || report.HeldBy != `read model "journal"` {
		t.Fatalf("got %+v", report)
	}
	if catchUp(t, journal(nil), store).Rebuilt {
		t.Error("the prune cost the model its place")
	}
	expectSQL(t, store, "SELECT count(*) FROM journal", "6")

	g.count(6, 7)
	if err := projection.Forget(t.Context(), store, "w", "journal"); err != nil {
		t.Fatal(err)
	}
	if report := g.prune(6); report.First != 6 || report.HeldBy != "" {
		t.Fatalf("got %+v", report)
	}
	catchUp(t, journal(nil), store)
	expectSQL(t, store, readJournal, "6,a.N=6 rock.N=0; 7,a.N=7")
	must(projection.Project(t.Context(), store, "w", projection.ProjectOptions{Into: "game"}))
	expectSQL(t, store, `TABLE game."N_history" ORDER BY 1, 2`, "a,6,6,7; a,7,7,NULL; rock,0,6,NULL")
}

func TestCheckpointsSurviveDumpAndRestore(t *testing.T) {
	t.Parallel()
	url, restored := pgtest.New(t), pgtest.Empty(t)
	store := process(t, url, eventstore.Config{})
	startGame(t, store, "w").count(0, 1)
	catchUp(t, journal(nil), store)
	must(projection.Project(t.Context(), store, "w", projection.ProjectOptions{Into: "game"}))

	dump := t.TempDir() + "/dump"
	for _, args := range [][]string{{"pg_dump", "-Fc", "-f", dump, url}, {"pg_restore", "-d", restored, dump}} {
		if out, err := exec.CommandContext(t.Context(), pgtest.Program(t, url, args[0]), args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", args[0], err, out)
		}
	}
	store = process(t, restored, eventstore.Config{})
	startGame(t, store, "w").count(2, 2)
	if catchUp(t, journal(nil), store).Rebuilt || must(projection.Project(t.Context(), store, "w", projection.ProjectOptions{Into: "game"})).Rebuilt {
		t.Error("a model did not resume")
	}
	expectSQL(t, store, readJournal, "0,a.N=0; 1,a.N=1; 2,a.N=2")
	expectSQL(t, store, `TABLE game."N_history" ORDER BY 2`, "a,0,0,1; a,1,1,2; a,2,2,NULL")
}
