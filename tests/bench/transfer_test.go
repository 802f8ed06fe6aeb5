package bench

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/recorder"
)

// BenchmarkTransfers has two games at 60 Hz send players with one item each to and fro, and
// counts the arrivals that become durable. Against it stands one game that does nothing but CommitTx.
func BenchmarkTransfers(b *testing.B) {
	const period, perTick, population = time.Second / 60, 40, 1500
	ctx, store, ticks := b.Context(), connect(b, database(b)), scaled(600, 120)
	for round := 0; b.Loop(); round++ {
		shop := must(recorder.Open(ctx, store, fmt.Sprint("shop", round), recorder.Config{}))
		till, calls := must(recorder.Track[string, int](shop, "Gold")), scaled(2000, 200)
		buying := timed(func() {
			for i := range calls {
				check(till.Set("ann", i))
				check(shop.CommitTx(ctx, shop.NextTick(), func(ctx context.Context, tx pgx.Tx) error {
					_, err := tx.Exec(ctx, "SELECT 1")
					return err
				}))
			}
		})
		check(shop.Close(ctx))

		names := [2]string{fmt.Sprint("east", round), fmt.Sprint("west", round)}
		var arrived, late [2]int
		var longest [2]time.Duration
		var games []func()
		for side, name := range names {
			rec := must(recorder.Open(ctx, store, name, recorder.Config{IDPrefix: name + ":"}))
			gold, holder := must(recorder.Track[string, int](rec, "Gold")), must(recorder.Track[string, string](rec, "ChildOf"))
			var queue [][]string
			for range population {
				player, item := string(rec.NewID()), string(rec.NewID())
				check(gold.Set(player, 1))
				check(holder.Set(item, player))
				queue = append(queue, []string{player, item})
			}
			check(rec.CommitSync(ctx, 0))
			games = append(games, func() {
				ticker := time.NewTicker(period)
				defer ticker.Stop()
				for range ticks {
					<-ticker.C
					took := timed(func() {
						for _, a := range rec.Receive() {
							queue, arrived[side] = append(queue, a.Entities), arrived[side]+1
						}
						for i := 0; i < perTick && len(queue) > 0; i, queue = i+1, queue[1:] {
							must(rec.Send(names[1-side], ecs.Selection{Entities: queue[0]}, recorder.SendOptions{}))
						}
						check(rec.Commit(ctx, rec.NextTick()))
					})
					if longest[side] = max(longest[side], took); took > period {
						late[side]++
					}
				}
				check(rec.Close(ctx))
			})
		}
		playing := timed(func() {
			var both sync.WaitGroup
			both.Go(games[0])
			both.Go(games[1])
			both.Wait()
		})
		transfers, commits := float64(arrived[0]+arrived[1])/playing.Seconds(), float64(calls)/buying.Seconds()
		atLeast("Transfers a second between two live games ÷ CommitTx calls a second", transfers/commits, 1, "%.0f/s, %.0f/s", transfers, commits)
		atMost("Ticks of those games that take over 1/60 s", float64(late[0]+late[1]), 0, "the longest of %d: %s", 2*ticks, ms(max(longest[0], longest[1])))
	}
}
