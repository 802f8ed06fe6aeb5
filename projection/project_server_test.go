package projection_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/upcast"
)

func TestProjectUnderAPublication(t *testing.T) {
	t.Parallel()
	store := newStore(t)
	g := startGame(t, store, "w").commit(0, "a.N=0", ".R=0")
	project(t, store, intoGame)
	sqlText(t, store, "CREATE PUBLICATION everything FOR ALL TABLES")
	for tick, options := range []projection.ProjectOptions{intoGame, rebuildGame} {
		// The first release made its tables so.
		sqlText(t, store, `ALTER TABLE game."N" REPLICA IDENTITY DEFAULT`)
		sqlText(t, store, `ALTER TABLE game."N_history" REPLICA IDENTITY DEFAULT`)
		g.commit(ecs.Tick(tick+1), fmt.Sprint("a.N=", tick+1), fmt.Sprint(".R=", tick+1))
		project(t, store, options)
	}
	expectSQL(t, store, `SELECT * FROM game."N", game."R", (SELECT count(*) FROM game."N_history") n`, "a,2,NULL,2,3")
}

func TestARebuildOutlastsTheServersTimeouts(t *testing.T) {
	t.Parallel()
	url := pgtest.New(t)
	store := process(t, url, eventstore.Config{})
	startGame(t, store, "w").count(0, 1)
	timeouts := []string{"statement_timeout", "lock_timeout"}
	if must(strconv.Atoi(sqlText(t, store, "SHOW server_version_num"))) >= 170000 {
		timeouts = append(timeouts, "transaction_timeout")
	}
	strict := process(t, url, eventstore.Config{}, func(config *pgxpool.Config) {
		for _, name := range timeouts {
			config.ConnConfig.RuntimeParams[name] = "1min"
		}
	})
	model := journal(func(tx pgx.Tx, _ projection.Update) error {
		for _, name := range timeouts {
			var value string
			if err := tx.QueryRow(context.Background(), "SHOW "+name).Scan(&value); err != nil || value != "0" {
				t.Errorf("%s is %q, %v", name, value, err)
			}
		}
		return nil
	})
	if got := catchUp(t, model, strict); !got.Rebuilt || got.Tick != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestProjectNamesTheLimitOnComponents(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, pgtest.ServerConfig{Settings: map[string]string{"max_locks_per_transaction": "10", "max_connections": "20"}})
	store := process(t, server.URL(), eventstore.Config{})
	var specs []string
	for i := range 2000 {
		specs = append(specs, fmt.Sprintf("a.C%d=1", i))
	}
	startGame(t, store, "w").commit(0, specs...)
	if _, err := projection.Project(t.Context(), store, "w", intoGame); err == nil || !strings.Contains(err.Error(), "raise max_locks_per_transaction") {
		t.Errorf("got %v", err)
	}
}

func TestProjectThroughManyVersionsIsLinear(t *testing.T) {
	t.Parallel()
	const entities, versions = 10, 20
	var calls atomic.Int64
	var definition upcast.Definition
	var entries []eventstore.Entry
	for version := 1; version <= versions; version++ {
		c := ecs.Commit{Tick: ecs.Tick(version), Version: version}
		for id := range entities {
			c.Events = append(c.Events, events(fmt.Sprintf("%d.N=%d", id, version))...)
		}
		entries = append(entries, eventstore.Entry{Commit: c})
		step := upcast.Func(fmt.Sprint("add-", version), "N", func(n int) (int, error) {
			calls.Add(1)
			return n + 1, nil
		})
		definition.Versions = append(definition.Versions, upcast.Version{Number: version, Steps: []upcast.Step{step}})
	}
	definition.Versions = definition.Versions[1:]
	schema, store := must(upcast.New(definition)), newStore(t)
	entries[0].Schema = schema.Document()
	if err := startGame(t, store, "w").Append(t.Context(), entries); err != nil {
		t.Fatal(err)
	}
	project(t, store, projection.ProjectOptions{Into: "game", Schema: schema})
	expectSQL(t, store, `SELECT count(*), min(value) FROM game."N_history"`, "10,20")
	if got := calls.Load(); got > 3*entities*versions {
		t.Errorf("%d entities through %d versions took %d steps", entities, versions, got)
	}
}
