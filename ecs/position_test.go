package ecs_test

import (
	"errors"
	"testing"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

func TestParsePosition(t *testing.T) {
	ten := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	for text, want := range map[string]ecs.Position{
		"": ecs.Head(), "HEAD": ecs.Head(), "head-3": ecs.BeforeHead(3), "first": ecs.First(),
		"9007199254740993":          ecs.AtTick(9007199254740993),
		"2026-01-05T11:00:00+01:00": ecs.AtTime(ten), "2026-01-05 10:00:00z": ecs.AtTime(ten),
		"2026-01-05 11:00:00.0+01": ecs.AtTime(ten), "2026-01-05 10:00:00 UTC": ecs.AtTime(ten), "2026-01-05T05:00-05:00": ecs.AtTime(ten),
		"head-start": ecs.AtTag("head-start"), "2026-01-05": ecs.AtTag("2026-01-05"), "v1.2": ecs.AtTag("v1.2"),
	} {
		got, err := ecs.ParsePosition(text)
		again, _ := ecs.ParsePosition(got.String())
		if err != nil || got != want || again != want {
			t.Errorf("ParsePosition(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"-1", "1.5", "9223372036854775808", "head+1", "2026-01-05T10:00:00", "10x ago", "9999999w ago",
		"1M ago", "1M2d ago", "2026-01-05 10:00:00 CST", "2026-01-05T11:00:00 01:00",
	} {
		if got, err := ecs.ParsePosition(text); !errors.Is(err, ecs.ErrInvalid) {
			t.Errorf("ParsePosition(%q) = %v, %v; want ErrInvalid", text, got, err)
		}
	}
}

func TestParsePositionCountsAgesBackFromNow(t *testing.T) {
	for text, age := range map[string]time.Duration{"10m ago": 10 * time.Minute, "1h30m ago": 90 * time.Minute, "2 days ago": 48 * time.Hour} {
		earliest := time.Now().Add(-age - time.Microsecond)
		position, err := ecs.ParsePosition(text)
		if got, ok := position.Time(); err != nil || !ok || got.Before(earliest) || got.After(time.Now().Add(-age)) {
			t.Errorf("ParsePosition(%q) = %v, %v", text, position, err)
		}
	}
}
