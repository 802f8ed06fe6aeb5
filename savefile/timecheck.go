package savefile

import (
	"fmt"
	"slices"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

const (
	// clockSkew is how far the clocks of two machines may plausibly differ.
	clockSkew = time.Hour
	// earliestYear leaves out the times near 1970 that an unset clock gives.
	earliestYear = 1980
)

// timeCheck warns of the first time of each kind that is implausible. Such a time
// is stored as given, but misleads positions such as "1m ago" and pruning by age.
type timeCheck struct {
	notify   func(string)
	previous time.Time
	warned   []string
}

func (c *timeCheck) check(tick ecs.Tick, at time.Time) {
	if at.IsZero() {
		return
	}
	var fault string
	switch {
	case time.Until(at) > clockSkew:
		fault = "in the future"
	case at.Year() < earliestYear:
		fault = "implausibly long ago"
	case c.previous.Sub(at) > clockSkew:
		fault = "earlier than a tick before it"
		fallthrough
	default:
		c.previous = at
	}
	if fault != "" && !slices.Contains(c.warned, fault) {
		c.warned = append(c.warned, fault)
		c.notify(fmt.Sprintf("warning: tick %d is dated %s, which is %s; it is stored as given, so check the clock or the time zone that wrote it",
			tick, at.UTC().Format(time.RFC3339), fault))
	}
}
