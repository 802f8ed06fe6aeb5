package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/worldstore/worldstore/internal/testing/pgtest"
)

// TestRealRecordings checks the one command that each kind of file needs.
// Package savefile compares them tick by tick.
func TestRealRecordings(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		file, jq, flags, at string
		entities            int
	}{
		{file: "lux/replay.json", jq: "lux/frames.jq", at: "180", entities: 80},
		{file: "pedestrians/n56_cam1.csv", at: "1010", entities: 7},
		{file: "pedestrians/pathfinder.csv", flags: "--tick-column t --tick-rate 40 --packed", at: "2400", entities: 100},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			args := append([]string{"import", "w", pgtest.Data(t, c.file)}, strings.Fields(c.flags)...)
			if c.jq != "" {
				args = append(args, "--jq-file", pgtest.Data(t, c.jq))
			}
			s := newSession(t, pgtest.New(t))
			s.run(args...)
			var frame struct{ Entities map[string]json.RawMessage }
			s.check(json.Unmarshal([]byte(s.run("state", "w", "--at", c.at, "--json")), &frame))
			if len(frame.Entities) != c.entities {
				t.Errorf("tick %s has %d entities, want %d", c.at, len(frame.Entities), c.entities)
			}

			const events = "SELECT count(*), md5(string_agg(e::text, '' ORDER BY tick, seq)) FROM worldstore.events e"
			inGo, inSQL := s.run("export", "w"), s.run("sql", events)
			s.run("compact", "w", "--before", "head")
			if s.run("export", "w") != inGo || s.run("sql", events) != inSQL {
				t.Error("compacting changed what Go or SQL reads")
			}
		})
	}
}
