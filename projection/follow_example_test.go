package projection_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/projection"
)

func ExampleFollow() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	var state *ecs.State
	for line, err := range projection.Follow(ctx, store, "duel", projection.FollowOptions{From: ecs.First()}) {
		if err != nil {
			log.Fatal(err)
		}
		if line.Frame != nil {
			state = line.Frame // the first line, and again after a rewind
		} else {
			state.Apply(line.Commit)
		}
		fmt.Println(state.Tick, state.IDs())
		if state.Components("arrow") == nil {
			break // or else wait here for the next commit
		}
	}
	// Output:
	// 0 [arrow orc]
	// 10 [arrow orc]
	// 20 [orc]
}

func ExampleFollow_reconnect() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()
	var last ecs.Line
	for line, err := range projection.Follow(ctx, store, "duel", projection.FollowOptions{From: ecs.First()}) {
		if err != nil {
			log.Fatal(err)
		}
		last = line
		break
	}

	options := projection.FollowOptions{
		Resume:  &projection.Resume{Tick: last.Tick, Time: last.Time, Version: last.Version},
		Catchup: projection.CatchupDelta,
	}
	for line, err := range projection.Follow(ctx, store, "duel", options) {
		if err != nil {
			log.Fatal(err)
		}
		for _, e := range line.Events {
			fmt.Printf("%d %s %s %q\n", line.Tick, e.Entity, e.Component, e.Data)
		}
		break
	}
	// Output:
	// 20 arrow Position ""
	// 20 orc Health "3"
}

func ExampleReadModel() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	wounds := projection.ReadModel{
		Name:    "wounds",
		Options: projection.Options{Selection: ecs.Selection{Only: []string{"Health"}}},
		Reset: func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS wound (tick bigint, entity text, lost numeric); DELETE FROM wound`)
			return err
		},
		Apply: func(ctx context.Context, tx pgx.Tx, update projection.Update) error {
			for _, c := range update.Changes {
				if c.Before == "" || c.After == "" {
					continue // a spawn or a despawn
				}
				_, err := tx.Exec(ctx, `INSERT INTO wound VALUES ($1, $2, $3::numeric - $4::numeric)`,
					update.Tick, c.Entity, string(c.Before), string(c.After))
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
	status, err := wounds.Run(ctx, store, "duel", projection.RunOptions{})
	if err != nil {
		log.Fatal(err)
	}

	var lost int
	if err := store.Pool().QueryRow(ctx, `SELECT sum(lost) FROM wound WHERE entity = 'orc'`).Scan(&lost); err != nil {
		log.Fatal(err)
	}
	fmt.Println("by tick", status.Tick, "the orc has lost", lost)
	// Output: by tick 20 the orc has lost 7
}

func ExampleProject() {
	ctx := context.Background()
	store, cleanup := duel(ctx)
	defer cleanup()

	result, err := projection.Project(ctx, store, "duel", projection.ProjectOptions{Into: "game"})
	if err != nil {
		log.Fatal(err)
	}
	var furthest int
	if err := store.Pool().QueryRow(ctx, `SELECT max(x) FROM game."Position_history"`).Scan(&furthest); err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(result.Tables), "components; the arrow reached", furthest)
	// Output: 2 components; the arrow reached 50
}
