package spelling

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Times reads the times of one file.
type Times struct {
	// Zone is the zone of a time that states none. Nil means UTC, with a notice.
	Zone *time.Location
	// DateOrder is "dmy", "mdy", or "" to refuse a date such as 01/02/2026.
	DateOrder string
	// Notice is told of an assumption, once.
	Notice func(string)

	noticed bool
}

var (
	// clockPattern finds the time of day and its zone; what surrounds it is the date.
	clockPattern = regexp.MustCompile(`(?i)(?:^|[T_ ])(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?` +
		`(?: ?([AP]M))?(?: ?(Z|UTC|GMT))?(?: ?([+-])(\d\d?)(?::?(\d\d))?(?: [A-Z]{3,5}\b| [+-]\d+)?| ((?-i:[A-Z]{2,4}[TK]))\b)?`)
	// remarkPattern is what Go, JavaScript and Java append to a complete time.
	remarkPattern  = regexp.MustCompile(` m=[+-][\d.]+$| \([^)]*\)$|\[[\w/+-]+\]$`)
	compactPattern = regexp.MustCompile(`(?i)^(\d{8}[T_ ]\d\d)(\d\d)(\d\d)`)
	// unrealPattern is Unreal Engine's FDateTime, and dotNetPattern a date in .NET's older JSON.
	unrealPattern  = regexp.MustCompile(`^(\d{4}\.\d\d\.\d\d)-(\d\d)\.(\d\d)\.(\d\d)(?:[:.](\d+))?$`)
	dotNetPattern  = regexp.MustCompile(`^/Date\((\d{12,13})(?:[+-]\d{4})?\)/$`)
	weekdayPattern = regexp.MustCompile(`(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]* `)
	yearLast       = regexp.MustCompile(`^(\d\d?)([/.-])(\d\d?)[/.-](\d{4})$`)

	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "20060102",
		"2 Jan 2006", "2 January 2006", "2-Jan-2006", "Jan 2 2006", "January 2 2006",
	}
)

// Parse reads a date with an optional time of day and zone, or a Unix time in
// seconds, milliseconds, microseconds or nanoseconds. Its error is a sentence
// that starts with the text.
func (p *Times) Parse(text string) (time.Time, error) {
	t, err := time.Parse(time.RFC3339Nano, text)
	if err != nil {
		if t, err = p.parseLoosely(strings.Join(strings.Fields(text), " ")); err != nil {
			return time.Time{}, fmt.Errorf("%.60q %w", text, err)
		}
	}
	if t = t.UTC(); t.Year() < 1 || t.Year() > 9999 {
		return time.Time{}, fmt.Errorf("%.60q is outside the years 1 to 9999", text)
	}
	return t, nil
}

// errNotTime, like the other errors below, is the part of a message that follows the offending text.
var errNotTime = errors.New("is not a time; write it like 2026-01-05T10:00:00Z")

func (p *Times) parseLoosely(text string) (time.Time, error) {
	if len(text) > 100 {
		return time.Time{}, errNotTime
	}
	text = dotNetPattern.ReplaceAllString(unrealPattern.ReplaceAllString(text, "$1 $2:$3:$4.${5}0"), "$1")
	if number, _, ok := Number(text, '.'); ok {
		if _, err := time.Parse("20060102", text); err != nil {
			if t, err := time.Parse("20060102150405", text); err == nil && t.Year() >= 2000 && t.Year() < 2100 {
				return p.parseLoosely(t.Format(time.DateTime))
			}
			return unixTime(number)
		}
	}
	text = compactPattern.ReplaceAllString(remarkPattern.ReplaceAllString(text, ""), "$1:$2:$3")
	clock := clockPattern.FindStringSubmatch(text)
	if clock == nil {
		clock = make([]string, clockPattern.NumSubexp()+1)
	}
	day, err := p.parseDate(strings.Replace(text, clock[0], " ", 1))
	if err != nil {
		return time.Time{}, err
	}
	hour, minute, second := atoi(clock[1]), atoi(clock[2]), atoi(clock[3])
	if half := strings.ToUpper(clock[5]); half != "" && hour <= 12 {
		if hour %= 12; half == "PM" {
			hour += 12
		}
	}
	if hour > 23 || minute > 59 || second > 60 || atoi(clock[8]) > 23 || atoi(clock[9]) > 59 {
		return time.Time{}, errNotTime
	}
	zone := time.UTC
	switch {
	case clock[7] != "":
		zone = time.FixedZone("", atoi(clock[7]+"1")*(atoi(clock[8])*3600+atoi(clock[9])*60))
	case clock[6] != "":
	case p.Zone != nil:
		zone = p.Zone
	case clock[10] == "" && !p.noticed && p.Notice != nil:
		p.noticed = true
		p.Notice(fmt.Sprintf("%q names no time zone, so such times are read as UTC (--time-zone sets another)", text))
	}
	nanos := atoi((clock[4] + "000000000")[:9])
	t := time.Date(day.Year(), day.Month(), day.Day(), hour, minute, second, nanos, zone)
	if clock[10] != "" {
		return inAbbreviatedZone(t, clock[10])
	}
	return t, nil
}

// inAbbreviatedZone checks that t's zone goes by that abbreviation at t's time of day.
// An abbreviation alone is not enough: CST is Chicago, Havana and Shanghai.
func inAbbreviatedZone(t time.Time, abbreviation string) (time.Time, error) {
	// When summer time ends an hour comes twice, and the abbreviation says which is meant.
	for _, candidate := range []time.Time{t, t.Add(-time.Hour), t.Add(time.Hour)} {
		if name, _ := candidate.Zone(); name == abbreviation && candidate.Hour() == t.Hour() {
			return candidate, nil
		}
	}
	return time.Time{}, errors.New("abbreviates its time zone; say which zone " + abbreviation + " is with --time-zone, as in Europe/Berlin")
}

func (p *Times) parseDate(text string) (time.Time, error) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, ",", " ")), " ")
	text = weekdayPattern.ReplaceAllString(text, "")
	if m := yearLast.FindStringSubmatch(text); m != nil {
		day, month := atoi(m[1]), atoi(m[3])
		switch {
		case p.DateOrder == "dmy":
		case p.DateOrder == "mdy", month > 12:
			day, month = month, day
		case day <= 12 && day != month && m[2] != ".":
			return time.Time{}, errors.New("could have the day or the month first; say which with --date-order dmy or --date-order mdy")
		}
		text = fmt.Sprintf("%s-%d-%d", m[4], month, day)
	}
	for _, layout := range dateLayouts {
		if day, err := time.Parse(layout, text); err == nil {
			return day, nil
		}
	}
	return time.Time{}, errNotTime
}

// unixTime tells the unit by the size: only one of them gives a year from 1973 to 5138.
func unixTime(number string) (time.Time, error) {
	size, _ := strconv.ParseFloat(number, 64)
	if size > 3e4 && size < 7e4 {
		return time.Time{}, errors.New("is too small for a Unix time; if it is a spreadsheet's day number, format the column as a date and save it again")
	}
	if size < 1e8 {
		return time.Time{}, errors.New("is too small for a Unix time; a game's own clock belongs in a resource or in meta")
	}
	micros := big.NewRat(1e6, 1)
	for ; size >= 1e11; size /= 1000 {
		if size >= 1e20 {
			return time.Time{}, errNotTime
		}
		micros.Quo(micros, big.NewRat(1000, 1))
	}
	n, err := Scale(number, micros, 0)
	if err != nil {
		return time.Time{}, errNotTime
	}
	return time.UnixMicro(n), nil
}

// atoi reads digits that a pattern matched. An unmatched group is 0.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

var elapsedPattern = regexp.MustCompile(`^(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d)(?:[.,](\d+))?$`)

// Seconds rewrites a stopwatch reading (1:02:03.5 or 02:03.5) or a date and
// time as a JSON number of seconds.
func (p *Times) Seconds(text string) (string, error) {
	if m := elapsedPattern.FindStringSubmatch(text); m != nil {
		return fmt.Sprintf("%d.%s0", atoi(m[1])*3600+atoi(m[2])*60+atoi(m[3]), m[4]), nil
	}
	t, err := p.Parse(text)
	return fmt.Sprintf("%d.%09d", t.Unix(), t.Nanosecond()), err
}
