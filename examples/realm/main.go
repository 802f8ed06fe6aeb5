// Realm is a persistent world of two zones, each a process of its own. Bots log in and out,
// walk, trade, carry items and cross the border. Kill either zone at any time.
//
//	go run ./examples/realm east &
//	go run ./examples/realm west &
//	go run ./examples/realm audit
//
// It uses the database in WORLDSTORE_URL, or else the private one.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/localdb"
	"github.com/worldstore/worldstore/migrations"
)

func main() {
	seed := flag.Uint64("seed", 1, "the seed of the bots' choices")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, flag.Arg(0), *seed)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "realm:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, role string, seed uint64) error {
	if role != east && role != west && role != "audit" {
		return errors.New("usage: realm [-seed N] east|west|audit")
	}
	url, err := localdb.Resolve(ctx, "", localdb.Config{})
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := migrations.Up(ctx, pool); err != nil {
		return err
	}
	if role == "audit" {
		found, err := audit(ctx, pool)
		fmt.Println(found)
		return err
	}
	store, err := eventstore.New(ctx, pool, eventstore.Config{})
	if err != nil {
		return err
	}
	z, err := openZone(ctx, store, role, seed)
	if err != nil {
		return err
	}
	ticker := time.NewTicker(time.Second / 60)
	defer ticker.Stop()
	for err == nil && ctx.Err() == nil {
		err = z.tick(ctx)
		<-ticker.C
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	return cmp.Or(err, z.rec.Close(closing))
}
