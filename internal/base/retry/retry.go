// Package retry spaces out attempts, at one pace for the whole project.
package retry

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Backoff gives pauses that double from about 20 ms up to about longest. They
// vary by half, so that those who wait do not all come back at once.
func Backoff(longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: min(20*time.Millisecond, longest), RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: longest}
}

// Sleep waits for d, or fails when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
