package localdb

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/worldstore/worldstore/internal/postgres/pgcluster"
	"github.com/worldstore/worldstore/internal/postgres/sqlstate"
	"github.com/worldstore/worldstore/migrations"
)

const (
	codeCannotConnectNow  = "57P03"
	codeAdminShutdown     = "57P01"
	codeNoSuchDatabase    = "3D000"
	codeDuplicateDatabase = "42P04"
	codeUniqueViolation   = "23505"
)

// bringUp returns once the database takes connections. It may find the server
// absent, up, recovering, stopping, or killed with some backends still alive.
func bringUp(ctx context.Context, cluster *pgcluster.Cluster, config Config) error {
	launched := false
	var deadline, socketSeen time.Time
	message := "waiting for the local database to recover or to finish stopping; its log is " + cluster.LogFile()
	return wait(ctx, config, message, func() (bool, error) {
		running, err := cluster.Running()
		if err != nil {
			return false, err
		}
		if !running {
			if launched {
				return false, fmt.Errorf("PostgreSQL stopped as soon as it had started; see %s", cluster.LogFile())
			}
			if err := launch(ctx, cluster, config); err != nil {
				return false, err
			}
			launched = true
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(maxWait)
		}
		if socketSeen.IsZero() || cluster.HasSocket() {
			socketSeen = time.Now()
		}

		err = reachDatabase(ctx, cluster)
		switch {
		case err == nil:
			return true, nil
		case !passing(err), time.Now().After(deadline):
			return false, fmt.Errorf("%w; the server's log is %s", err, cluster.LogFile())
		case !launched && time.Since(socketSeen) > socketGrace:
			// Something has deleted the socket, and only a restart makes another.
			return false, cluster.Stop(ctx)
		}
		return false, nil
	})
}

// socketGrace is how long a server that is starting may take to make its socket.
const socketGrace = 2 * time.Second

// launch starts the server, creating its data directory first if there is none.
func launch(ctx context.Context, cluster *pgcluster.Cluster, config Config) error {
	major, err := cluster.Major()
	if err != nil {
		return err
	}
	bin, err := pgcluster.NewFinder(config.BinDir, cluster.Account, config.notify).Find(ctx, major)
	if err != nil {
		if major != 0 {
			return fmt.Errorf("%s was written by PostgreSQL %d and is left as it is: %w", cluster.DataDir(), major, err)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if err := cluster.Start(ctx, bin, config.settings()); err != nil {
		return err
	}
	config.notify(fmt.Sprintf("started a private PostgreSQL %d in %s; it keeps running until `worldctl db stop`", bin.Major, cluster.Dir()))
	return nil
}

// reachDatabase connects to the database, or creates it if it is missing.
func reachDatabase(ctx context.Context, cluster *pgcluster.Cluster) error {
	conn, err := pgconn.Connect(ctx, cluster.URL(database))
	if err == nil {
		return conn.Close(ctx)
	}
	if sqlstate.Of(err) != codeNoSuchDatabase {
		return err
	}
	if conn, err = pgconn.Connect(ctx, cluster.URL("postgres")); err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	err = conn.Exec(ctx, "CREATE DATABASE "+database+" TEMPLATE template0 ENCODING 'UTF8'").Close()
	if code := sqlstate.Of(err); code == codeDuplicateDatabase || code == codeUniqueViolation {
		return nil // the statement of a command that was killed ran on
	}
	return err
}

// passing reports whether waiting may cure a failure to connect.
func passing(err error) bool {
	_, unreachable := errors.AsType[*net.OpError](err)
	hungUp := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
	code := sqlstate.Of(err)
	return unreachable || hungUp || pgconn.Timeout(err) || code == codeCannotConnectNow || code == codeAdminShutdown
}

func migrate(ctx context.Context, url string) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	return migrations.Up(ctx, pool)
}
