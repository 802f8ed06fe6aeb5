//go:build unix

package faults

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// kind is a kind of fault. It has been mended by the time that inject returns.
type kind struct {
	name string
	// weight is its share of a long run. The slow ones have less.
	weight int
	inject func(*run)
}

var kinds = []kind{
	{"kill a game", 3, func(r *run) { r.restart(r.victim(true)) }},
	{"kill a neighbour", 6, func(r *run) { r.restart(r.victim(false)) }},
	{"pause a game", 2, func(r *run) { r.pause(r.victim(true), r.linger) }},
	{"pause a game and take over", 2, takeOver},
	{"pause a neighbour", 6, func(r *run) { r.pause(r.victim(false), r.awaitGames) }},
	{"cut every connection", 3, func(r *run) { r.proxy.Cut() }},
	{"refuse connections", 2, refuse},
	{"lose the reply to a commit", 4, loseReply},
	{"deliver a commit late", 4, deliverLate},
	{"end every session", 2, func(r *run) {
		r.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
	}},
	{"lock the families", 2, lockFamilies},
	{"lock a table", 2, lockTable},
	{"lock a table under lock_timeout", 2, func(r *run) {
		r.sql("ALTER SYSTEM SET lock_timeout = '20ms'", "SELECT pg_reload_conf()")
		lockTable(r)
		r.sql("ALTER SYSTEM RESET lock_timeout", "SELECT pg_reload_conf()")
	}},
	{"restart PostgreSQL", 1, func(r *run) {
		r.server.Stop()
		r.server.Start()
	}},
	{"kill PostgreSQL", 1, func(r *run) {
		r.server.Kill()
		r.server.Start()
	}},
	{"kill PostgreSQL and a game", 1, func(r *run) {
		r.server.Kill()
		r.restart(r.victim(true))
		r.server.Start()
	}},
}

// linger is how long a fault lasts that no game can be expected to work through.
func (r *run) linger() { time.Sleep(time.Duration(20+r.random.IntN(200)) * time.Millisecond) }

func (r *run) restart(p *process) {
	r.kill(p)
	r.start(p.op, false)
}

func (r *run) pause(p *process, meanwhile func()) {
	p.signal(syscall.SIGSTOP)
	meanwhile()
	p.signal(syscall.SIGCONT)
}

// takeOver replaces a paused game, which must find itself fenced when it wakes.
func takeOver(r *run) {
	old := r.victim(true)
	r.pause(old, func() {
		r.start(old.op, true)
		r.awaitGames()
	})
	r.await("the replaced game to be fenced", old.hasEnded)
	if old.cmd.ProcessState.ExitCode() != exitFenced {
		r.failed(old)
	}
}

func refuse(r *run) {
	r.proxy.Refuse(true)
	r.proxy.Cut()
	r.linger()
	r.proxy.Refuse(false)
}

func loseReply(r *run) { r.awaitClosed("a commit", r.proxy.LoseCommitReply()) }

// deliverLate lets a commit land after its sender has lost the connection and begun to ask what became of it.
func deliverLate(r *run) {
	commit := r.proxy.HoldCommit()
	r.awaitClosed("a commit", commit.Held())
	commit.CutClient()
	r.linger()
	commit.Release()
}

// lockFamilies must not hold up a game before its next restore, which alone among its ticks locks the family.
func lockFamilies(r *run) {
	r.hold("SELECT FROM worldstore.family FOR UPDATE", func() {
		for _, world := range worlds {
			game := r.progress["game-"+world]
			from := game.read()[world]
			r.await(fmt.Sprintf("the game to move on from tick %d of %s", from, world), func() bool {
				tick := game.read()[world]
				_, restoring := restoredAt(tick + 1)
				return tick >= from+inFlight || restoring
			})
		}
	})
}

// lockTable does to one of the store's tables what CREATE INDEX or VACUUM FULL does.
func lockTable(r *run) {
	mode := []string{"SHARE", "ACCESS EXCLUSIVE"}[r.random.IntN(2)]
	r.hold("LOCK "+r.tables[r.random.IntN(len(r.tables))]+" IN "+mode+" MODE", r.linger)
}

// hold keeps the locks of a statement meanwhile.
func (r *run) hold(statement string, meanwhile func()) {
	r.connect(func(ctx context.Context, conn *pgx.Conn) error {
		// In a deadlock, the other side is to be the one that finds it and is rolled back.
		_, err := conn.Exec(ctx, "BEGIN; SET LOCAL lock_timeout = 0; SET LOCAL deadlock_timeout = '1h'; "+statement)
		if err == nil {
			meanwhile()
		}
		return err
	})
}

func (r *run) sql(statements ...string) {
	r.connect(func(ctx context.Context, conn *pgx.Conn) (err error) {
		for i := 0; i < len(statements) && err == nil; i++ {
			_, err = conn.Exec(ctx, statements[i])
		}
		return err
	})
}

// connect goes straight to the server, past the faults of the proxy.
func (r *run) connect(use func(context.Context, *pgx.Conn) error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, r.server.URL())
	r.must(err)
	defer conn.Close(ctx)
	r.must(use(ctx, conn))
}
