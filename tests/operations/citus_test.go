package operations

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

// perFamily is the tables that are sharded: all but those of names, policies and tokens, and two that describe the database.
const perFamily = `(SELECT oid, relname FROM pg_class WHERE relnamespace = 'worldstore'::regnamespace AND relkind = 'r'
	AND relname NOT IN ('directory', 'first_of_name', 'format', 'policy', 'schema_version', 'token')) t`

// This runs on any server, so that a migration that Citus would refuse is caught without one.
func TestEveryKeyStartsWithTheFamily(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.Empty(t))
	check(migrations.Up(t.Context(), pool))
	faults := func() string {
		return ask[string](t, pool, `SELECT coalesce(string_agg(fault, '; ' ORDER BY fault), '') FROM `+perFamily+`, LATERAL (
			SELECT t.relname || ' has no index' WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = t.oid)
			UNION ALL
			SELECT indexrelid::regclass || ' does not start with the family' FROM pg_index
			WHERE indrelid = t.oid AND pg_get_indexdef(indexrelid, 1, false) <> 'family'
				AND (indisunique OR t.relname NOT IN ('audit_entry', 'transfer')) -- these are also read across families
			UNION ALL
			SELECT t.relname || ' has a trigger or a foreign key' FROM pg_trigger WHERE tgrelid = t.oid
		) faults (fault)`)
	}
	equal(t, "faults", faults(), "")

	must(pool.Exec(t.Context(), "CREATE UNIQUE INDEX by_name ON worldstore.tag (name, family); CREATE TABLE worldstore.extra ()"))
	equal(t, "faults made on purpose", faults(), "extra has no index; worldstore.by_name does not start with the family")
}

func TestDistributeSaysWhatIsMissing(t *testing.T) {
	t.Parallel()
	pool := newPool(t, pgtest.Empty(t))
	if err := eventstore.Distribute(t.Context(), pool); !errors.Is(err, eventstore.ErrNotMigrated) {
		t.Errorf("before migrating: got %v, want ErrNotMigrated", err)
	}
	check(migrations.Up(t.Context(), pool))
	if err := eventstore.Distribute(t.Context(), pool); err == nil || !strings.Contains(err.Error(), "Citus") {
		t.Errorf("without the extension: got %v, want it to name Citus", err)
	}
}

func migratedOnCitus(t *testing.T) (url string, pool *pgxpool.Pool) {
	url = pgtest.EmptyCitus(t)
	pool = newPool(t, url)
	check(migrations.Up(t.Context(), pool))
	return url, pool
}

func TestCitusNewDatabase(t *testing.T) {
	t.Parallel()
	url, pool := migratedOnCitus(t)
	var calls errgroup.Group
	for range 2 {
		calls.Go(func() error { return eventstore.Distribute(t.Context(), pool) })
	}
	check(calls.Wait())
	check(migrations.Up(t.Context(), pool))
	mainPaths(t, connect(t, url))
}

func TestCitusFilledDatabase(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	url, pool := migratedOnCitus(t)
	store := connect(t, url)
	fill(t, store)
	must(pool.Exec(ctx, "CREATE TABLE public.unit AS SELECT '1' AS id"))
	answers := func() (all []string) {
		for _, query := range []string{
			"SELECT * FROM worldstore.worlds WHERE name <> 'live'",
			"SELECT * FROM worldstore.events e JOIN worldstore.commits c USING (world, tick, version) WHERE world = 'fork'",
			"SELECT a.tick, b.data FROM worldstore.events a JOIN worldstore.events b USING (entity, tick) WHERE a.world = 'fork' AND b.world = 'packed'",
			"SELECT * FROM worldstore.events JOIN public.unit ON id = entity WHERE world = 'arena'",
			`SELECT * FROM worldstore.events JOIN tables."Position" USING (entity) WHERE world = 'arena'`,
			"SELECT * FROM worldstore.history('arena', '1') JOIN worldstore.commits USING (world, tick, version)",
			"SELECT * FROM worldstore.state_at('arena', (SELECT head FROM worldstore.worlds WHERE name = 'arena'))",
			"SELECT name, entity, data FROM worldstore.worlds, worldstore.state_at(name, head) WHERE name <> 'live'",
			"SELECT * FROM worldstore.events WHERE world = 'arena' AND tick > (SELECT worldstore.tick_at('arena', '2026-01-05 10:00:30Z'))",
			"WITH c AS MATERIALIZED (SELECT * FROM worldstore.commits WHERE world = 'arena') SELECT tick, entity FROM c, worldstore.state_at(world, tick)",
		} {
			all = append(all, query+": "+ask[string](t, pool, "SELECT count(*) || ' rows, ' || md5(coalesce(string_agg(q::text, '' ORDER BY q::text), '')) FROM ("+query+") q"))
		}
		return all
	}
	before := answers()
	stop := game(5).keepRecording(t, store, "live")
	viewer := follow(t, store, "live")
	check(eventstore.Distribute(ctx, pool))
	head := stop()

	equal(t, "tables that are not sharded beside the families", ask[string](t, pool, `SELECT coalesce(string_agg(relname, ' '), '') FROM `+perFamily+`
		WHERE oid NOT IN (SELECT table_name::oid FROM citus_tables WHERE distribution_column = 'family'
			AND colocation_id = (SELECT colocation_id FROM citus_tables WHERE table_name = 'worldstore.family'::regclass))`), "")
	equal(t, "bytes left on the coordinator", ask[int64](t, pool, "SELECT sum(pg_relation_size(oid))::bigint FROM "+perFamily), 0)
	for i, after := range answers() {
		equal(t, after+" is empty", strings.Contains(after, ": 0 rows"), false)
		equal(t, "the answer once distributed", after, before[i])
	}
	checkFilled(t, store)
	carryOn(t, store)
	game(5).check(t, store, "live", 0, head)
	viewer.reach(t, 5, head)
}

// shardLog gathers the shards named in the commands that the coordinator sends to workers.
type shardLog struct {
	mu     sync.Mutex
	shards []int64
}

var shardName = regexp.MustCompile(`worldstore\.\w+?_(\d{6,})\b`)

func (l *shardLog) note(_ *pgconn.PgConn, notice *pgconn.Notice) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, match := range shardName.FindAllStringSubmatch(notice.Message, -1) {
		var id int64
		must(fmt.Sscan(match[1], &id))
		l.shards = append(l.shards, id)
	}
}

func (l *shardLog) take() (shards []int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	shards, l.shards = l.shards, nil
	return shards
}

func TestCitusAppendAndLoadTouchOneShard(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	url, pool := migratedOnCitus(t)
	check(eventstore.Distribute(ctx, pool))
	fill(t, connect(t, url))

	var log shardLog
	config := must(pgxpool.ParseConfig(url))
	config.ConnConfig.RuntimeParams["citus.log_remote_commands"] = "on"
	config.ConnConfig.OnNotice = log.note
	watched := must(pgxpool.NewWithConfig(ctx, config))
	t.Cleanup(watched.Close)
	store := must(eventstore.New(ctx, watched, eventstore.Config{}))

	// Each table has a shard of its own for a range of families, all on one worker.
	ranges := func(what string, work func()) int {
		log.take()
		work()
		shards := log.take()
		touched := ask[[]string](t, pool, `SELECT coalesce(array_agg(DISTINCT format('%s to %s on port %s', shardminvalue, shardmaxvalue, nodeport)), '{}')
			FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid) WHERE shardid = ANY ($1::bigint[]) AND shardminvalue IS NOT NULL`, shards)
		t.Logf("%s: hashes %s", what, strings.Join(touched, ", "))
		return len(touched)
	}
	for what, work := range map[string]func(){
		"append as rows": func() { game(2).record(t, store, "fork", recorder.Config{}, 31, 40) },
		"append packed":  func() { game(3).record(t, store, "packed", recorder.Config{Packed: true}, 41, 50) },
		"load":           func() { must(projection.Load(ctx, store, "fork", ecs.AtTick(25), projection.Options{})) },
		"state_at": func() {
			ask[int](t, watched, "SELECT count(*) FROM generate_series(0, 30) n, worldstore.state_at('fork', n)")
		},
		"history":        func() { ask[int](t, watched, "SELECT count(*) FROM worldstore.history('fork', '1')") },
		"events_between": func() { ask[int](t, watched, "SELECT count(*) FROM worldstore.events_between('fork', 5, 25)") },
	} {
		equal(t, "shards touched by "+what, ranges(what, work), 1)
	}
	if ranges("list worlds", func() { must(store.Worlds(ctx)) }) < 2 {
		t.Error("listing the worlds touched one shard, so the counts above mean nothing")
	}
}
