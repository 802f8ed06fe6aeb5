package report

import (
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// Found is the tick that a search found. Its events are lines of history.
type Found struct {
	Tick   ecs.Tick  `json:"tick"`
	Time   time.Time `json:"time"`
	Events []Event   `json:"events"`
}

// NewFound converts a commit.
func NewFound(c ecs.Commit) Found {
	return Found{Tick: c.Tick, Time: c.Time.UTC(), Events: list(c.Events, func(e ecs.Event) Event {
		return NewEvent(eventstore.HistoryEvent{Tick: c.Tick, Time: c.Time, Version: c.Version, Event: e})
	})}
}
