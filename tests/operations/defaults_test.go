package operations

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/postgres/session"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/migrations"
	"github.com/worldstore/worldstore/projection"
	"github.com/worldstore/worldstore/recorder"
)

func TestSessionDefaultsChangeNothingThatIsStored(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.Empty(t)
	plain := hold(t, url, "").Conn() // connected before the defaults change
	must(plain.Exec(ctx, "COMMIT"))
	setDefaults(t, url, "client_encoding = LATIN1", "DateStyle = 'SQL, DMY'", "TimeZone = 'Asia/Kolkata'", "IntervalStyle = sql_standard",
		"extra_float_digits = -10", "standard_conforming_strings = off", "array_nulls = off", "bytea_output = escape",
		"default_transaction_isolation = serializable", "search_path = ''")
	pool := newPool(t, url)
	check(migrations.Up(ctx, pool))

	for name, store := range map[string]*eventstore.Store{"höst": must(eventstore.New(ctx, pool, eventstore.Config{})), "öwn": connect(t, url)} {
		defer store.Close()
		state := ecs.NewState(1)
		state.Set("Zoë", "Größe", `{"name":"世界 \\ é","x":0.1234567890123}`)
		rec := openRecorder(t, store, name, recorder.Config{})
		must(rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Time: timeOf(0)}, Frame: state}))
		must(rec.Write(ctx, ecs.Line{Commit: ecs.Commit{Tick: 1, Time: timeOf(1)}}))
		check(rec.Close(ctx))
		log := must(store.Log(ctx, name))
		must(log.Tag(ctx, "début", ecs.AtTime(timeOf(0)), eventstore.TagOptions{}))
		must(log.Compact(ctx, ecs.Head()))
		equal(t, "the state", must(projection.Load(ctx, store, name, ecs.AtTag("début"), projection.Options{})).Hash(), state.Hash())
		into := map[string]string{"höst": "host", "öwn": "own"}[name]
		equal(t, "the table", must(projection.Project(ctx, store, name, projection.ProjectOptions{Into: into})).Tables[0].Component, "Größe")

		var stored, projected string
		check(plain.QueryRow(ctx, `SELECT concat_ws(' ', entity, component, data->>'name', extract(epoch FROM time)::bigint)
			FROM worldstore.state_at($1, 1), worldstore.commits WHERE world = $1 AND tick = 0`, name).Scan(&stored))
		equal(t, "what is stored", stored, `Zoë Größe 世界 \ é 1767607200`)
		check(plain.QueryRow(ctx, `SELECT concat_ws(' ', entity, name, x) FROM `+into+`."Größe"`).Scan(&projected))
		equal(t, "what is projected", projected, `Zoë 世界 \ é 0.1234567890123`)
	}
}

func TestWithTheComposeFileAGamesTablesLandInPublic(t *testing.T) {
	t.Parallel()
	var compose struct {
		Services map[string]struct{ Command []string }
	}
	check(yaml.Unmarshal(must(os.ReadFile("../../docker-compose.yml")), &compose))
	settings := map[string]string{}
	for _, argument := range compose.Services["postgres"].Command {
		if name, value, ok := strings.Cut(argument, "="); ok {
			settings[name] = value
		}
	}
	tx := hold(t, pgtest.NewServer(t, pgtest.ServerConfig{Settings: settings}).URL(), `
		CREATE ROLE worldstore SUPERUSER; SET ROLE worldstore;
		CREATE TABLE worldstore.from_before (); CREATE TABLE player ()`)
	must(tx.Exec(t.Context(), "SELECT FROM public.player, from_before"))
}

func TestSingleStatementReportsAFailedCommitInAnotherEncoding(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), pgtest.Empty(t)
	setDefaults(t, url, "client_encoding = LATIN1")
	pool := session.Pool{Pool: newPool(t, url)}
	must(pool.Exec(ctx, "CREATE TABLE checked_at_commit (n integer UNIQUE DEFERRABLE INITIALLY DEFERRED)"))

	const insert, uniqueViolation = "INSERT INTO checked_at_commit VALUES (1), (1) RETURNING n", "23505"
	_, err := pool.Exec(ctx, insert)
	equal(t, "the error of Exec", sqlstate.Of(err), uniqueViolation)
	equal(t, "the error of QueryRow", sqlstate.Of(pool.QueryRow(ctx, insert).Scan(new(int))), uniqueViolation)
}
