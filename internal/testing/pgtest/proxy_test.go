package pgtest

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestProxyOutage(t *testing.T) {
	t.Parallel()
	proxy := NewProxy(t, Empty(t))
	conn := connect(t, proxy.URL())
	proxy.Refuse(true)
	if execute(proxy.URL()) == nil {
		t.Error("a refusing proxy took a connection")
	}
	proxy.Delay(time.Millisecond)
	big, echo := strings.Repeat("0123456789", 100_000), ""
	must(t, conn.QueryRow(t.Context(), "SELECT $1::text", big).Scan(&echo))
	if echo != big {
		t.Errorf("sent %d bytes and got %d others back", len(big), len(echo))
	}
	proxy.Cut()
	if conn.Ping(t.Context()) == nil {
		t.Error("a cut connection still works")
	}

	proxy.Refuse(false)
	conn = connect(t, proxy.URL())
	proxy.Delay(time.Hour)
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := conn.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("ping over a silent network: %v", err)
	}
}

func TestProxyCommitFaults(t *testing.T) {
	t.Parallel()
	for name, insert := range map[string]func(context.Context, *pgx.Conn) error{
		"simple": func(ctx context.Context, conn *pgx.Conn) error {
			return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "INSERT INTO n VALUES (1)")
				return err
			})
		},
		"pipelined": func(ctx context.Context, conn *pgx.Conn) error {
			var batch pgx.Batch
			for _, statement := range []string{"BEGIN", "INSERT INTO n VALUES (1)", "COMMIT"} {
				batch.Queue(statement)
			}
			return conn.SendBatch(ctx, &batch).Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = "SELECT count(*) FROM n"
			url := Empty(t)
			must(t, execute(url, "CREATE TABLE n (n int)"))
			proxy := NewProxy(t, url)
			begin := func() <-chan error {
				result := make(chan error, 1)
				go func() { result <- withConn(proxy.URL(), insert) }()
				return result
			}

			lost := proxy.LoseCommitReply()
			if <-begin() == nil {
				t.Fatal("the client got the lost reply")
			}
			<-lost
			expect(t, url, count, 1)

			held, result := proxy.HoldCommit(), begin()
			<-held.Held()
			expect(t, url, count, 1)
			held.Release()
			must(t, <-result)
			expect(t, url, count, 2)

			held, result = proxy.HoldCommit(), begin()
			held.Drop()
			if <-result == nil {
				t.Fatal("a dropped COMMIT succeeded")
			}
			must(t, execute(url, "BEGIN; LOCK n; COMMIT")) // waits for the transaction to end
			expect(t, url, count, 2)

			held, result = proxy.HoldCommit(), begin()
			held.CutClient()
			if <-result == nil {
				t.Fatal("a client that was cut off got a reply")
			}
			expect(t, url, count, 2)
			held.Release()
			expect(t, url, count, 3)
		})
	}
}
