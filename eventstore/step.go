package eventstore

import (
	"strconv"
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/internal/base/age"
)

// Step is the length of the intervals of thinned history. At most one field is set.
// Intervals start at its multiples, counted from tick 0 or from 1970 in UTC.
type Step struct {
	Ticks    ecs.Tick
	Duration time.Duration // in whole milliseconds
}

// ParseStep reads a number of ticks, such as "600", or a duration, such as "1m".
func ParseStep(text string) (Step, error) {
	var step Step
	if ticks, err := strconv.ParseInt(text, 10, 64); err == nil {
		step.Ticks = ecs.Tick(ticks)
	} else if duration, ok := age.Parse(text); ok {
		step.Duration = duration
	}
	if !step.valid() {
		return Step{}, errorf(ecs.ErrInvalid, "%.40q is not a step; write a number of ticks above 0, as in 600, or a duration, as in 30s, 1m, 1h or 1d", text)
	}
	return step, nil
}

// String returns what [ParseStep] reads, or "" for the zero Step.
func (s Step) String() string {
	switch {
	case s.Ticks != 0:
		return strconv.FormatInt(int64(s.Ticks), 10)
	case s.Duration != 0:
		return age.Format(s.Duration)
	}
	return ""
}

func (s Step) valid() bool {
	return s.Ticks > 0 && s.Duration == 0 || s.Ticks == 0 && validAge(s.Duration)
}

func validAge(d time.Duration) bool { return d > 0 && d%time.Millisecond == 0 }

// interval numbers the interval of a moment. The zero Step has only one.
func (s Step) interval(tick int64, at time.Time) int64 {
	switch length, ms := s.Duration.Milliseconds(), at.UnixMilli(); {
	case s.Ticks > 0:
		return tick / int64(s.Ticks)
	case length == 0:
		return 0
	case ms < 0:
		return (ms+1)/length - 1
	default:
		return ms / length
	}
}

// multipleOf reports whether each of its intervals is a whole number of another step's.
func (s Step) multipleOf(other Step) bool {
	return s.Ticks > 0 && other.Ticks > 0 && s.Ticks%other.Ticks == 0 || s.Duration > 0 && other.Duration > 0 && s.Duration%other.Duration == 0
}
