package panics

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"
)

func explode() error { panic("boom") }

func TestAPanicBecomesAnErrorWhoseStackIsLogged(t *testing.T) {
	var logged strings.Builder
	logger := slog.New(slog.NewTextHandler(&logged, nil))
	if err := Log(logger, Catch(func() error { return io.EOF })); !errors.Is(err, io.EOF) || logged.Len() > 0 {
		t.Fatalf("a plain error became %v, and logged %q", err, &logged)
	}
	err := Log(logger, fmt.Errorf("encode: %w", Catch(explode)))
	if err.Error() != "encode: panic: boom" || !strings.Contains(logged.String(), "panics.explode") {
		t.Fatalf("a panic became %v, and logged %q", err, &logged)
	}
}
