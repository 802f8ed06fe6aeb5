package migrations_test

import (
	"context"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
)

func ExampleUp() {
	url, cleanup := pgtest.Example() // your database's URL
	defer cleanup()
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	// Every server may do this as it starts: what is applied already is skipped.
	if err := migrations.Up(ctx, pool); err != nil {
		log.Fatal(err)
	}

	var worlds int
	if err := pool.QueryRow(ctx, "SELECT count(*) FROM worldstore.worlds").Scan(&worlds); err != nil {
		log.Fatal(err)
	}
	fmt.Println(worlds, "worlds")
	// Output: 0 worlds
}
