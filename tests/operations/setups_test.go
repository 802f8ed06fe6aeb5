package operations

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/savefile"
)

// mainPaths does a little of everything that a game and its operator do.
func mainPaths(t *testing.T, store *eventstore.Store) {
	t.Helper()
	ctx := t.Context()
	fill(t, store)
	checkFilled(t, store)
	viewer := follow(t, store, "arena")
	carryOn(t, store)
	viewer.reach(t, 1, 50)

	var file bytes.Buffer
	must(savefile.Export(ctx, store, "arena", &file, savefile.ExportOptions{From: ecs.First()}))
	must(savefile.Import(ctx, store, "copy", &file, savefile.ImportOptions{}))
	game(1).check(t, store, "copy", 10, 50)

	fenced := openRecorder(t, store, "copy", recorder.Config{})
	rec := openRecorder(t, store, "copy", recorder.Config{Takeover: true})
	if err := game(9).write(ctx, fenced, 51, 51); !errors.Is(err, eventstore.ErrFenced) {
		t.Fatalf("a writer that was taken over: got %v, want ErrFenced", err)
	}
	must(rec.Restore(ctx, recorder.RestoreOptions{To: ecs.AtTag("boss")}))
	check(rec.CommitTx(ctx, rec.NextTick(), func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "CREATE TABLE tables.purchase AS SELECT 'sword' AS item")
		return err
	}))
	check(rec.Close(ctx))
	equal(t, "the game's own row", ask[string](t, store.Pool(), "SELECT item FROM tables.purchase"), "sword")
	equal(t, "the restored state", must(projection.Load(ctx, store, "copy", ecs.Head(), projection.Options{})).Hash(), game(1).at(25).Hash())

	must(rec.Log().Rewind(ctx, ecs.AtTick(30), eventstore.RewindOptions{KeepAs: "old"}))
	check(must(store.Log(ctx, "old")).Drop(ctx, eventstore.DropOptions{}))
	game(1).check(t, store, "copy", 10, 30)
}

func TestPgBouncer(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	pooled := pgtest.PgBouncer(t, pgtest.Empty(t))

	pool := newPool(t, pooled)
	var migrators errgroup.Group
	for range 3 {
		migrators.Go(func() error { return migrations.Up(ctx, pool) })
	}
	check(migrators.Wait())
	store := must(eventstore.New(ctx, pool, eventstore.Config{}))
	t.Cleanup(store.Close)
	mainPaths(t, store)

	// Writers of two processes, whose transactions meet on the same server connections.
	stores := []*eventstore.Store{store, connect(t, pooled)}
	var writers errgroup.Group
	for g := range game(6) {
		rec := openRecorder(t, stores[g%2], fmt.Sprint("room", g), recorder.Config{})
		writers.Go(func() (err error) {
			for tick := ecs.Tick(0); tick <= 8 && err == nil; tick++ {
				err = g.write(ctx, rec, tick, tick)
			}
			return errors.Join(err, rec.Close(ctx))
		})
	}
	check(writers.Wait())
	for g := range game(6) {
		g.check(t, stores[1], fmt.Sprint("room", g), 0, 8)
	}

	// The pooler hands out its connections in turn, so this visits them all.
	for range 20 {
		equal(t, "what is left in a session", ask[string](t, pool, `SELECT concat_ws(', ',
			(SELECT string_agg(name, ', ') FROM pg_settings WHERE source = 'session' AND name NOT IN
				('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings')),
			(SELECT string_agg(statement, ', ') FROM pg_prepared_statements),
			(SELECT string_agg(c, ', ') FROM pg_listening_channels() c),
			(SELECT string_agg(mode, ', ') FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()))`), "")
	}
}

func TestWorkGoesOnAcrossAFinalize(t *testing.T) {
	t.Parallel()
	database := pgtest.Format1(t)
	store := connect(t, database)
	fill(t, store)
	checkFilled(t, store)
	stop := game(5).keepRecording(t, store, "live")
	viewer := follow(t, store, "live")
	equal(t, "the format before", must(store.Format(t.Context())), 1)
	pgtest.Finalize(t, database)
	head := stop()
	equal(t, "the format after", must(store.Format(t.Context())), 2)
	viewer.reach(t, 5, head)
	game(5).check(t, store, "live", 0, head)
	checkFilled(t, store)
	carryOn(t, store)
}

// newRole returns the name of a role with no rights, and its URL for a database.
func newRole(t *testing.T, database string) (name, address string) {
	name, password := "worldstore_test_"+strings.ToLower(rand.Text()), rand.Text()
	admin := newPool(t, database)
	must(admin.Exec(t.Context(), fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", name, password)))
	t.Cleanup(func() { must(admin.Exec(context.Background(), "DROP OWNED BY "+name+" CASCADE; DROP ROLE "+name)) })
	u := must(url.Parse(database))
	u.User = url.UserPassword(name, password)
	return name, u.String()
}

// The grants are those of docs/operations.md.
func TestRolesThatAreNotSuperusers(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	database := pgtest.Empty(t)
	owner, asOwner := newRole(t, database)
	writer, asWriter := newRole(t, database)
	reader, asReader := newRole(t, database)
	admin := newPool(t, database)

	if err := migrations.Up(ctx, newPool(t, asOwner)); err == nil || !strings.Contains(err.Error(), "permission denied for database") {
		t.Fatalf("migrating with no rights: got %v", err)
	}
	must(admin.Exec(ctx, fmt.Sprintf("CREATE SCHEMA worldstore AUTHORIZATION %s; CREATE SCHEMA tables AUTHORIZATION %s", owner, writer)))
	check(migrations.Up(ctx, newPool(t, asOwner)))
	must(newPool(t, asOwner).Exec(ctx, fmt.Sprintf(`
		GRANT USAGE ON SCHEMA worldstore TO %[1]s, %[2]s;
		GRANT SELECT ON ALL TABLES IN SCHEMA worldstore TO %[1]s, %[2]s;
		GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA worldstore TO %[1]s;
		GRANT USAGE ON ALL SEQUENCES IN SCHEMA worldstore TO %[1]s`, writer, reader)))

	mainPaths(t, connect(t, asWriter))

	reading := connect(t, asReader)
	game(1).check(t, reading, "arena", 10, 50)
	follow(t, reading, "arena").reach(t, 1, 50)
	if _, err := recorder.Open(ctx, reading, "arena", recorder.Config{}); err == nil || !strings.Contains(err.Error(), "permission denied") {
		t.Fatalf("recording as a reader: got %v", err)
	}
}

// withoutLZ4 makes one database look like that of a server built without lz4,
// which the usual packages are not: the catalogue no longer offers the method.
const withoutLZ4 = `
SET LOCAL allow_system_table_mods = on;
DO $$
DECLARE
    list text := (SELECT string_agg(CASE attname WHEN 'enumvals' THEN 'array_remove(enumvals, ''lz4'') AS enumvals' ELSE quote_ident(attname) END, ', ' ORDER BY attnum)
                  FROM pg_attribute WHERE attrelid = 'pg_catalog.pg_settings'::regclass AND attnum > 0);
BEGIN
    EXECUTE format('CREATE OR REPLACE VIEW pg_catalog.pg_settings AS SELECT %s FROM pg_show_all_settings()', list);
END
$$`

func TestServerWithoutLZ4(t *testing.T) {
	t.Parallel()
	const (
		offered = "SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression'"
		methods = "SELECT string_agg(DISTINCT pg_column_compression(shapes), ' ') FROM worldstore.column_page"
	)
	compression := func(store *eventstore.Store) string {
		story := ecs.Value(`"` + strings.Repeat("and so on ", 1000) + `"`)
		rec := openRecorder(t, store, "story", recorder.Config{Packed: true})
		must(rec.Write(t.Context(), ecs.Line{Commit: ecs.Commit{Events: []ecs.Event{{Component: "Story", Data: story}}}}))
		check(rec.Close(t.Context()))
		equal(t, "the value in SQL", ask[string](t, store.Pool(), "SELECT data::text FROM worldstore.events WHERE world = 'story'"), string(story))
		return ask[string](t, store.Pool(), methods)
	}
	pool := newPool(t, pgtest.Empty(t))
	if ask[bool](t, pool, offered) {
		usual := connect(t, pgtest.New(t))
		equal(t, "compression where there is lz4", compression(usual), "lz4")
		must(pool.Exec(t.Context(), withoutLZ4))
	}
	check(migrations.Up(t.Context(), pool))
	equal(t, "columns that ask for lz4", ask[int](t, pool, "SELECT count(*) FROM pg_attribute WHERE attcompression = 'l'"), 0)
	store := must(eventstore.New(t.Context(), pool, eventstore.Config{}))
	t.Cleanup(store.Close)
	mainPaths(t, store)
	equal(t, "compression", compression(store), "pglz")
}
