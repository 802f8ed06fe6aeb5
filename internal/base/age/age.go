// Package age reads and writes lengths of time as users do, with days among the units.
package age

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var part = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?) *([a-z]+)[ ,]*`)

// Parse reads an age in lower case, such as "90s", "1h30m" or "2 days".
func Parse(text string) (time.Duration, bool) {
	var total float64
	for {
		parts := part.FindStringSubmatch(text)
		if parts == nil {
			return 0, false
		}
		count, err := strconv.ParseFloat(parts[1], 64)
		unit := unitOf(parts[2])
		if err != nil || unit == 0 {
			return 0, false
		}
		total += count * float64(unit)
		if text = text[len(parts[0]):]; text == "" {
			return time.Duration(total), total < math.MaxInt64
		}
	}
}

func unitOf(name string) time.Duration {
	if name == "ms" {
		return time.Millisecond
	}
	if len(name) > 1 {
		name = strings.TrimSuffix(name, "s")
	}
	switch name {
	case "s", "sec", "second":
		return time.Second
	case "m", "min", "minute":
		return time.Minute
	case "h", "hr", "hour":
		return time.Hour
	case "d", "day":
		return 24 * time.Hour
	case "w", "week":
		return 7 * 24 * time.Hour
	}
	return 0
}

// Format writes a whole number of milliseconds in the largest unit that divides it.
func Format(d time.Duration) string {
	name := "ms"
	for _, larger := range []string{"s", "m", "h", "d"} {
		if d%unitOf(larger) == 0 {
			name = larger
		}
	}
	return strconv.FormatInt(int64(d/unitOf(name)), 10) + name
}
