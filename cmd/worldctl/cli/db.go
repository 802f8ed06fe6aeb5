package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/localdb"
	"github.com/worldstore/worldstore/migrations"
)

func (a *app) dbCommand() *cobra.Command {
	db := &cobra.Command{
		Use:   "db",
		Short: "Look after the database",
		Long: `Look after the database: the one in --db, else WORLDSTORE_URL, else the private
local PostgreSQL under WORLDSTORE_HOME, which starts and migrates by itself.`,
		Example: `worldctl db status`,
	}
	add := func(name, short, example string, run func(context.Context) error) {
		db.AddCommand(&cobra.Command{
			Use: name, Short: short, Example: example,
			RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) },
		})
	}
	add("migrate", "Create or update worldstore's tables", `worldctl db migrate --db postgres://game@localhost/game`, a.migrate)
	add("finalize", "Move to the newest format, which stops the first release's programs", `worldctl db finalize`, a.finalize)
	add("status", "Say which database is in use, and whether it is ready", `worldctl db status`, a.printStatus)
	add("url", "Print a URL that psql takes", `psql "$(worldctl db url)"`, a.printURL)
	add("stop", "Stop the local database, keeping its data", `worldctl db stop`, a.stopLocal)
	add("distribute", "Shard the tables across a Citus cluster", `worldctl db distribute --db postgres://game@coordinator/game`, a.distribute)
	return db
}

// dbResult prints what a db command did: the status with --json, else the sentence.
func (a *app) dbResult(ctx context.Context, sentence string) error {
	if a.json {
		return a.printStatus(ctx)
	}
	a.out.Linef("%s", sentence)
	return nil
}

// pool connects without asking that the database be migrated.
func (a *app) pool(ctx context.Context) (*pgxpool.Pool, error) {
	address, err := a.url(ctx)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.New(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("database URL: %w", err)
	}
	a.closers = append(a.closers, pool.Close)
	return pool, nil
}

func (a *app) migrate(ctx context.Context) error {
	pool, err := a.pool(ctx)
	if err != nil {
		return err
	}
	if err := migrations.Up(ctx, pool); err != nil {
		return err
	}
	status, err := a.status(ctx)
	if err != nil {
		return err
	}
	if status.Format != nil && *status.Format == 1 {
		return a.dbResult(ctx, "The database is up to date, in "+a.formatOne()+".")
	}
	return a.dbResult(ctx, "The database is up to date.")
}

func (a *app) formatOne() string {
	return "format 1; once no program of the first release uses it, run " + a.suggest("db", "finalize")
}

func (a *app) finalize(ctx context.Context) error {
	if err := a.open(ctx); err != nil { // it refuses a database that was never migrated, which is probably the wrong one
		return err
	}
	done := a.err.Busy("Waiting for a moment between transactions")
	raised, err := migrations.Finalize(ctx, a.store.Pool())
	if done(); err != nil {
		return err
	}
	format, err := a.store.Format(ctx)
	switch {
	case err != nil:
		return err
	case raised:
		return a.result(report.Format{Format: format}, "The database is in format %d. Programs of the first release cannot use it.", format)
	}
	return a.result(report.Format{Format: format}, "The database is in format %d already; nothing to do.", format)
}

func (a *app) distribute(ctx context.Context) error {
	pool, err := a.pool(ctx)
	if err != nil {
		return err
	}
	done := a.err.Busy("Distributing")
	err = eventstore.Distribute(ctx, pool)
	done()
	if err != nil {
		return err
	}
	return a.dbResult(ctx, "The tables are sharded, each world beside its forks.")
}

func (a *app) stopLocal(ctx context.Context) error {
	if a.givenURL() != "" {
		return errors.New("db stop is for the local database only, but --db or WORLDSTORE_URL names another")
	}
	stopped, err := localdb.Stop(ctx, a.local())
	switch {
	case err != nil:
		return err
	case stopped:
		return a.dbResult(ctx, "Stopped the local database. Its data is kept, and the next command starts it again.")
	}
	return a.dbResult(ctx, "The local database is not running.")
}

func (a *app) printURL(ctx context.Context) error {
	address, err := a.url(ctx)
	address = withoutSettings(address, driverSettings)
	return a.conclude(err, report.URL{URL: address}, "%s", address)
}

// status starts nothing.
func (a *app) status(ctx context.Context) (report.Database, error) {
	status := report.Database{Running: true, URL: withoutPassword(a.givenURL())}
	if a.givenURL() == "" {
		local, err := localdb.Status(a.local())
		status = report.Database{Local: true, Running: local.Running, URL: local.URL, DataDir: &local.DataDir, LogFile: &local.LogFile}
		if err != nil || !local.Running {
			return status, err
		}
	}
	err := a.open(ctx)
	if err == nil {
		status.Format = new(int)
		*status.Format, err = a.store.Format(ctx)
	}
	if status.Migrated = new(err == nil); err != nil && !errors.Is(err, eventstore.ErrNotMigrated) {
		return status, err
	}
	pool, err := a.pool(ctx)
	if err != nil {
		return status, err
	}
	return status, pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		status.ServerVersion = new(conn.Conn().PgConn().ParameterStatus("server_version"))
		return nil
	})
}

func (a *app) printStatus(ctx context.Context) error {
	status, err := a.status(ctx)
	if err != nil {
		return err
	}
	if a.json {
		return a.emit(status)
	}
	table := a.out.Table(display.Column{Style: display.Bold}, display.Column{})
	defer table.Flush()
	switch {
	case !status.Local:
		table.Add("Database", "given by URL")
	case status.Running:
		table.Add("Database", "local, running")
	default:
		table.Add("Database", "local, stopped; the next command starts it")
	}
	table.Add("URL", status.URL)
	if status.Running {
		table.Add("PostgreSQL", *status.ServerVersion)
		switch {
		case !*status.Migrated:
			table.Add("Tables", "not migrated; run "+a.suggest("db", "migrate"))
		case *status.Format == 1:
			table.Add("Tables", "up to date, in "+a.formatOne())
		default:
			table.Add("Tables", fmt.Sprint("up to date, in format ", *status.Format))
		}
	}
	if status.Local {
		table.Add("Data", *status.DataDir)
		table.Add("Log", *status.LogFile)
	}
	return nil
}

var (
	// driverSettings are those that pgx takes and psql refuses.
	driverSettings = regexp.MustCompile(`^(pool_\w+|\w+_cache_capacity|default_query_exec_mode) *=`)
	secretSettings = regexp.MustCompile(`^(ssl)?password *=`)
	keywordSetting = regexp.MustCompile(`\w+ *= *('(\\.|[^'\\])*'|(\\.|\S)*)`)
)

// withoutSettings removes settings from a URL or from a list of key=value.
func withoutSettings(address string, unwanted *regexp.Regexp) string {
	if !strings.HasPrefix(address, "postgres://") && !strings.HasPrefix(address, "postgresql://") {
		return strings.Join(slices.DeleteFunc(keywordSetting.FindAllString(address, -1), unwanted.MatchString), " ")
	}
	base, query, _ := strings.Cut(address, "?")
	kept := slices.DeleteFunc(strings.Split(query, "&"), unwanted.MatchString)
	return strings.TrimSuffix(base+"?"+strings.Join(kept, "&"), "?")
}

func withoutPassword(address string) string {
	if address == "" {
		return ""
	}
	if u, err := url.Parse(address); err == nil && u.User != nil {
		u.User = url.User(u.User.Username())
		address = u.String()
	}
	return withoutSettings(address, secretSettings)
}
