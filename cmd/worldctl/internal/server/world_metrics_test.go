package server

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func TestWorldMetricsAgreeWithInfoAndAreBounded(t *testing.T) {
	t.Parallel()
	s := startArena(t, Config{MetricWorlds: 2})
	s.ok("PUT blank/schema", goldToPurse)
	s.ok("POST c%22d/ticks", gold(0, 1))
	move := eventstore.CheckpointMove{To: eventstore.Checkpoint{Name: "board", Tick: 1}}
	must(t, s.log("arena").MoveCheckpoint(t.Context(), move, func(context.Context, pgx.Tx) error { return nil }))

	var info report.Info
	eventually(t, "the bytes are those of info", func() bool {
		must(t, json.Unmarshal([]byte(s.ok("GET arena", "")), &info))
		return strings.Contains(s.ok("GET /metrics", ""), `bytes{world="arena"}`) && info.Bytes == int64(s.metric(`world_bytes{world="arena"}`))
	})
	var inSQL int
	must(t, s.store.Pool().QueryRow(t.Context(), "SELECT lag FROM worldstore.checkpoints WHERE world = 'arena' AND name = 'board'").Scan(&inSQL))
	if lag := s.metric(`world_read_model_lag_ticks{world="arena"}`); lag != 3 || info.ReadModelLag != 3 || inSQL != 3 {
		t.Errorf("the lag is %d, in info %d and in SQL %d; want 3", lag, info.ReadModelLag, inSQL)
	}
	if got, want := *info.HeadAge, time.Since(time.Date(2026, 1, 5, 10, 0, 4, 0, time.UTC)).Seconds(); got > want+1 || got < want-600 {
		t.Errorf("the head is %v s old, want %v", got, want)
	}
	s.includes("GET blank", "", `"head_age_seconds":null`)

	all := s.ok("GET /metrics", "")
	if s.metric("worlds_omitted") != 1 || s.metric("world_metrics_up") != 1 || strings.Contains(all, `world="c`) || strings.Contains(all, `age_seconds{world="blank"`) {
		t.Errorf("want the first two worlds, and no age for the empty one:\n%s", all)
	}
	s.includes("GET /metrics?world=c*", "", `head_age_seconds{world="c\"d"}`, "worlds_omitted 0")

	s.ok("POST arena/ticks", gold(5, 1))
	s.ok("PUT /v1/policies/arena?tiers=all:1h", "")
	s.ok("POST /v1/maintain", "")
	eventually(t, "the read model that holds the policy back is named", func() bool { // the server's own maintainer may have the turn
		all = s.ok("GET /metrics", "")
		return strings.Contains(all, `world_retention_held{read_model="board",world="arena"} 1`)
	})

	alerts, err := os.ReadFile("../../../../examples/prometheus/alerts.yml")
	must(t, err)
	for _, name := range regexp.MustCompile(`worldstore_\w+`).FindAllString(string(alerts), -1) {
		if !strings.HasPrefix(name, "worldstore_recorder_") && !strings.Contains(all, "# TYPE "+name+" ") {
			t.Errorf("an example alert uses %s, which does not exist", name)
		}
	}

	_, err = s.store.Pool().Exec(t.Context(), "ALTER TABLE worldstore.world RENAME TO gone")
	must(t, err)
	s.includes("GET /metrics", "", "world_metrics_up 0", "ticks_written_total 5")
}
