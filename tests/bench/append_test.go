package bench

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/eventstore"
)

var messageDB = flag.String("messagedb", "", "URL of a scratch database that has Message DB installed, to compare with; messages are added to it")

// peerTicks is how many ticks the baselines put in a transaction, about as many as the store does.
const peerTicks = 10

// The stream table is what a game would write by hand.
const (
	createStreamTable = `CREATE TABLE stream_event (id bigserial PRIMARY KEY, stream text NOT NULL, version bigint NOT NULL,
		type text NOT NULL, data jsonb NOT NULL, UNIQUE (stream, version))`
	insertStreamEvent = "INSERT INTO stream_event (stream, version, type, data) VALUES ($1, $2, $3, $4)"
)

func countEvents(entries []eventstore.Entry) (events int) {
	for _, entry := range entries {
		events += len(entry.Events)
	}
	return events
}

// appendAll times a new world from opening to closing, its snapshots included.
func appendAll(ctx context.Context, store *eventstore.Store, name string, config eventstore.WriterConfig, entries []eventstore.Entry, perCall int) {
	config.Create = true
	w := must(store.OpenWriter(ctx, name, config))
	for group := range slices.Chunk(entries, perCall) {
		check(w.Append(ctx, group))
	}
	check(w.Close(ctx))
}

// pipeline sends one statement an event, a transaction's worth at a time, without waiting for replies.
func pipeline(ctx context.Context, pool *pgxpool.Pool, sql, world string, entries []eventstore.Entry) {
	versions := map[string]int64{}
	for group := range slices.Chunk(entries, peerTicks) {
		var batch pgx.Batch
		for _, entry := range group {
			for _, e := range entry.Events {
				batch.Queue(sql, world+"-"+e.Entity, versions[e.Entity], e.Component, string(e.Data))
				versions[e.Entity]++
			}
		}
		check(pool.SendBatch(ctx, &batch).Close())
	}
}

func bareCopy(ctx context.Context, pool *pgxpool.Pool, family int, entries []eventstore.Entry) {
	columns := []string{"family", "world", "tick", "seq", "version", "entity", "component", "data"}
	for group := range slices.Chunk(entries, peerTicks) {
		seq := -1
		must(pool.CopyFrom(ctx, pgx.Identifier{"worldstore", "event"}, columns, pgx.CopyFromFunc(func() ([]any, error) {
			if seq++; seq == len(group[0].Events) {
				if group, seq = group[1:], 0; len(group) == 0 {
					return nil, nil
				}
			}
			e := group[0].Events[seq]
			return []any{family, family, int64(group[0].Tick), seq, 1, e.Entity, e.Component, string(e.Data)}, nil
		})))
	}
}

func BenchmarkAppend(b *testing.B) {
	ctx, url := b.Context(), database(b)
	store := connect(b, url)
	plain := must(pgxpool.New(ctx, url)) // pgx's defaults: prepared statements
	defer plain.Close()
	must(plain.Exec(ctx, createStreamTable))

	entries := newWorkload(standardEntities, standardChanges).entries(scaled(1000, 60))
	few := entries[:len(entries)/5] // the slow peers run for about as long
	round := 0
	name := func() string { round++; return fmt.Sprintf("w%d_%d", time.Now().Unix(), round) }
	works := []func(){
		func() { appendAll(ctx, store, name(), eventstore.WriterConfig{}, entries, 200) },
		func() { appendAll(ctx, store, name(), eventstore.WriterConfig{Packed: true}, entries, 200) },
		func() { round++; bareCopy(ctx, plain, -round, entries) },
		func() {
			pipeline(ctx, plain, insertStreamEvent, name(), few)
		},
	}
	if *messageDB != "" {
		config := must(pgxpool.ParseConfig(*messageDB))
		config.ConnConfig.RuntimeParams["search_path"] = "message_store, public"
		peer := must(pgxpool.NewWithConfig(ctx, config))
		defer peer.Close()
		works = append(works, func() {
			pipeline(ctx, peer, "SELECT write_message(gen_random_uuid()::varchar, $1, $3, $4, NULL, $2::bigint - 1)", name(), few)
		})
	}
	times := medians(scaled(3, 1), works...)

	all, some := countEvents(entries), countEvents(few)
	rows, packed, bare, stream := times[0], times[1], times[2], times[3]
	scale := float64(all) / float64(some)
	atLeast("append as rows ÷ pipelined stream table", scale*ratio(stream, rows), 5, "%s, %s", rate(all, rows), rate(some, stream))
	if *messageDB != "" {
		atLeast("append as rows ÷ pipelined Message DB", scale*ratio(times[4], rows), 12, "%s, %s", rate(all, rows), rate(some, times[4]))
	}
	atLeast("append as rows ÷ bare COPY into the event table", ratio(bare, rows), 0.8, "%s, %s", rate(all, rows), rate(all, bare))
	atLeast("append packed ÷ pipelined stream table", scale*ratio(stream, packed), 25, "%s, %s", rate(all, packed), rate(some, stream))
}

func BenchmarkManyWorlds(b *testing.B) {
	const worlds, changes, ticksPerCall = 200, 100, 10
	ctx := b.Context()
	config := must(pgxpool.ParseConfig(database(b)))
	config.MaxConns = 10
	pool := must(pgxpool.NewWithConfig(ctx, config))
	defer pool.Close()
	store := must(eventstore.New(ctx, pool, eventstore.Config{}))

	ticks := scaled(50, 10)
	small := newWorkload(changes, changes).entries(ticks)
	large := newWorkload(standardEntities, changes*ticksPerCall).entries(worlds * ticks / ticksPerCall)
	round := 0
	times := medians(scaled(3, 1), func() {
		round++
		var group errgroup.Group
		for i := range worlds {
			group.Go(func() error {
				appendAll(ctx, store, fmt.Sprintf("small%d_%d", round, i), eventstore.WriterConfig{}, small, ticksPerCall)
				return nil
			})
		}
		check(group.Wait())
	}, func() {
		appendAll(ctx, store, fmt.Sprintf("large%d", round), eventstore.WriterConfig{}, large, 1)
	})
	many, one := worlds*countEvents(small), countEvents(large)
	atLeast("200 small worlds on 10 connections ÷ one large world", float64(many)/float64(one)*ratio(times[1], times[0]), 0.5,
		"%s, %s; 1,000 events a transaction", rate(many, times[0]), rate(one, times[1]))
}
