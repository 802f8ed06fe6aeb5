// Package bench measures worldstore against its speed targets:
//
//	go test ./tests/bench -run '^$' -bench . -benchtime 1x -timeout 1h
//
// Every figure is a ratio of two things measured in the same run, and the run
// ends by printing them as one table. A missed target is reported, and is no
// failure. With -short the worlds are small and the figures mean little.
package bench

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

var (
	table  []string // its rows so far
	atExit []func()
)

// suite releases what its benchmarks shared while the server is still there.
type suite struct{ *testing.M }

func (s suite) Run() int {
	code := s.M.Run()
	for _, release := range slices.Backward(atExit) {
		release()
	}
	return code
}

func TestMain(m *testing.M) {
	code := pgtest.Wrap(suite{m}).Run()
	if len(table) > 0 {
		fmt.Print("\n| Work | Measured | Target | Met | From |\n|---|---|---|---|---|\n")
		for _, row := range table {
			fmt.Println(row)
		}
	}
	os.Exit(code)
}

// atLeast adds a row to the table. Detail gives the two figures that the ratio came from.
func atLeast(work string, ratio, target float64, detail string, args ...any) {
	addRow(work, ratio, fmt.Sprintf("≥ %.3g", target), ratio >= target, fmt.Sprintf(detail, args...))
}

// atMost is atLeast for a ratio that should be small.
func atMost(work string, ratio, target float64, detail string, args ...any) {
	addRow(work, ratio, fmt.Sprintf("≤ %.3g", target), ratio <= target, fmt.Sprintf(detail, args...))
}

func addRow(work string, ratio float64, target string, met bool, detail string) {
	measured, verdict := fmt.Sprintf("%.3g", ratio), "yes"
	if ratio >= 1000 {
		measured = fmt.Sprintf("%.0f", ratio)
	}
	if !met {
		verdict = "**no**"
	}
	table = append(table, fmt.Sprintf("| %s | %s | %s | %s | %s |", work, measured, target, verdict, detail))
}

// scaled chooses a size for a full run or for -short.
func scaled(full, short int) int {
	if testing.Short() {
		return short
	}
	return full
}

// must unwraps a result without which nothing can be measured.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// database returns the URL of an empty, migrated database: on the server that
// WORLDSTORE_TEST_URL names, else on one of its own with fsync on.
func database(b *testing.B) string {
	b.Helper()
	if os.Getenv("WORLDSTORE_TEST_URL") != "" {
		return pgtest.New(b)
	}
	return pgtest.NewServer(b, pgtest.ServerConfig{Fsync: true, Settings: map[string]string{"shared_buffers": "1GB", "max_wal_size": "4GB"}}).URL()
}

func connect(b *testing.B, url string) *eventstore.Store {
	b.Helper()
	store := must(eventstore.Open(b.Context(), url))
	b.Cleanup(store.Close)
	return store
}

// timed returns how long work takes.
func timed(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// medians runs the works in turn, that many times over, and returns the median
// time of each. Taking turns spreads the machine's moods evenly over them.
func medians(rounds int, works ...func()) []time.Duration {
	times := make([][]time.Duration, len(works))
	for range rounds {
		for i, work := range works {
			times[i] = append(times[i], timed(work))
		}
	}
	result := make([]time.Duration, len(works))
	for i := range times {
		slices.Sort(times[i])
		result[i] = times[i][rounds/2]
	}
	return result
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// ms and rate spell a time and a speed for the table.
func ms(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.3g s", d.Seconds())
	}
	return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
}

func rate(events int, d time.Duration) string {
	return fmt.Sprintf("%.0fk events/s", float64(events)/d.Seconds()/1000)
}
