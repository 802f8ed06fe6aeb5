package spelling_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/worldstore/worldstore/savefile/internal/spelling"
)

func TestTimes(t *testing.T) {
	t.Parallel()
	const ten, fraction, midnight = "2026-01-15T10:00:00Z", "2026-01-15T10:00:00.25Z", "2026-01-15T00:00:00Z"
	for want, spellings := range map[string][]string{
		ten: {
			ten, "2026-01-15t10:00:00z", "2026-01-15 10:00:00", "2026-01-15T10:00", " 2026-01-15  10:00:00 UTC ",
			"2026-01-15 15:30:00+05:30", "2026-01-15T11:00:00+0100", "2026-01-15 05:00:00-05", "2026-01-15T06:30-03:30",
			"2026-01-15 11:00:00 +0100 CET m=+0.000012", "2026-01-15T11:00:00+01:00[Europe/Paris]",
			"20260115T100000Z", "20260115100000", "2026/01/15 10:00:00", "15.01.2026 10:00", "15/01/2026 10:00", "1/15/2026 10:00:00 AM",
			"Thu, 15 Jan 2026 10:00:00 GMT", "Thu, 15 Jan 2026 11:00:00 +0100", "Thu Jan 15 10:00:00 2026", "Thu Jan 15 10:00:00 UTC 2026",
			"Thu Jan 15 2026 11:00:00 GMT+0100 (Central European Standard Time)", "January 15, 2026 1:00 PM +03:00",
			"1768471200", "1768471200000", "1768471200000000", "1768471200000000000", "1.7684712e9",
			"2026.01.15-10.00.00", "/Date(1768471200000+0100)/",
		},
		fraction: {fraction, "2026-01-15 10:00:00,250", "1768471200.25", "1768471200250", "2026.01.15-10.00.00:250"},
		midnight: {"2026-01-15", "20260115", "15-Jan-2026", "1/15/2026 12:00 AM"},
	} {
		for _, text := range spellings {
			got, err := new(spelling.Times).Parse(text)
			if err != nil || got.Format(time.RFC3339Nano) != want {
				t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
			}
		}
	}
	for text, words := range map[string]string{
		"01/02/2026":              "--date-order",
		"12.5":                    "too small",
		"1e400":                   "not a time",
		"10:00:00":                "not a time",
		"2026-02-30 10:00":        "not a time",
		"2026-01-15 25:00":        "not a time",
		"2026-01-15 10:00:00 EST": "--time-zone",
		"46027.41":                "spreadsheet",
		"":                        "not a time",
	} {
		if got, err := new(spelling.Times).Parse(text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q: got %v, %v; want an error that says %q", text, got, err, words)
		}
	}
}

func TestTimeSettings(t *testing.T) {
	t.Parallel()
	zone := time.FixedZone("", 2*3600)
	for order, want := range map[string]string{"dmy": "2026-02-01T08:00:00Z", "mdy": "2026-01-02T08:00:00Z"} {
		got, err := (&spelling.Times{Zone: zone, DateOrder: order}).Parse("01/02/2026 10:00")
		if err != nil || got.Format(time.RFC3339) != want {
			t.Errorf("%s: got %v, %v; want %s", order, got, err, want)
		}
	}
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"Sun Oct 25 02:30:00 CEST 2026": "2026-10-25T00:30:00Z",
		"Sun Oct 25 02:30:00 CET 2026":  "2026-10-25T01:30:00Z",
		"2026-01-15 10:00 EST":          "0001-01-01T00:00:00Z",
	} {
		if got, err := (&spelling.Times{Zone: berlin}).Parse(text); got.Format(time.RFC3339) != want || got.IsZero() != (err != nil) {
			t.Errorf("%q in Berlin: got %v, %v; want %s", text, got, err, want)
		}
	}
	notices := 0
	times := spelling.Times{Notice: func(string) { notices++ }}
	for range 2 {
		_, _ = times.Parse("2026-01-15 10:00")
	}
	if notices != 1 {
		t.Errorf("%d notices of the assumed zone, want 1", notices)
	}
}

func FuzzSpelling(f *testing.F) {
	for _, seed := range []string{"-1.234,5", "+.5e3", "1\u00a0000", "2026-01-15 10:00:00,5 +01", "1:02:03.5"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, mark := range []byte(".,") {
			number, _, ok := spelling.Number(text, mark)
			if ok && !json.Valid([]byte(number)) {
				t.Errorf("%q gave %q, which is not JSON", text, number)
			}
			if n, err := spelling.Count(number, 0); ok && err == nil && n < 0 {
				t.Errorf("%q counts as %d", text, n)
			}
		}
		var times spelling.Times
		if at, err := times.Parse(text); err == nil {
			if again, err := times.Parse(at.Format(time.RFC3339Nano)); err != nil || !again.Equal(at) {
				t.Errorf("%q gave %v, which reads back as %v, %v", text, at, again, err)
			}
		}
	})
}
