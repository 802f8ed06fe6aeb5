package projection

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	shortestPause = 20 * time.Millisecond
	longestPause  = 2 * time.Second
)

// backoff spaces out attempts while the database is away.
type backoff struct {
	log   *slog.Logger
	world string
	last  time.Duration
}

// pause waits before the next attempt, longer each time. It fails only when ctx ends.
func (b *backoff) pause(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if b.last == 0 {
		b.log.Warn("following was interrupted; trying again until it works", "world", b.world, "error", cause)
	}
	b.last = min(max(2*b.last, shortestPause), longestPause)
	if !slept(ctx, b.last) {
		return ctx.Err()
	}
	return nil
}

// slept waits for between half and all of d, so that followers do not all come back at once.
// It reports false if ctx ended first.
func slept(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d/2 + rand.N(d/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

func (b *backoff) reset() { b.last = 0 }
