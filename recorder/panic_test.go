package recorder

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// brokenColumn stands for any fault of ours in the encoder.
type brokenColumn struct{ column }

func (brokenColumn) encode(int32) (ecs.Value, error) { panic("planted") }

func TestAPanicBecomesTheRecordersError(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"(*encoder).do", "(*outbox).send"} {
		var log strings.Builder
		cfg, _ := Config{}.withDefaults(slog.New(slog.NewTextHandler(&log, nil)))
		r := newRecorder(nil, "arena", cfg)
		r.startAt(&ecs.State{Tick: noTick, Version: 1}, 0)
		r.startSending(func(context.Context, []eventstore.Entry, []txFunc) (ecs.Tick, error) { panic("planted") })
		gold, err := Track[string, int](r, "Gold")
		if err != nil || gold.Set("ann", 1) != nil {
			t.Fatal("no value was handed over", err)
		}
		if r.runQueuedSets(); place == "(*encoder).do" {
			r.draft.columns[0] = brokenColumn{r.draft.columns[0]}
		}
		for _, err := range []error{r.CommitSync(t.Context(), 0), r.Err(), r.Commit(t.Context(), 1), r.Close(t.Context())} {
			if err == nil || !strings.Contains(err.Error(), "panic: planted") {
				t.Errorf("after a panic in %s: %v", place, err)
			}
		}
		if !strings.Contains(log.String(), place) {
			t.Errorf("the log has no stack through %s:\n%s", place, log.String())
		}
	}
}
