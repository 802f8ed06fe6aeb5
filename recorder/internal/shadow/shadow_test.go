package shadow_test

import (
	"math"
	"math/big"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/worldstore/worldstore/recorder/internal/shadow"
)

type item struct {
	Kind  byte
	Count int64
	Tags  []string
}

type base struct{ Level int16 }

type bag struct {
	base
	Name   string
	Items  []item
	Slots  [2]item
	Grid   [2][2]float32
	Held   *item
	ByID   map[int][]int
	Cached int `json:"-"`
	hidden int
}

func TestFloatsCompareByBits(t *testing.T) {
	t.Parallel()
	plan, err := shadow.For[float64]()
	if err != nil {
		t.Fatal(err)
	}
	if !plan.Equal(new(math.NaN()), new(math.NaN())) {
		t.Error("a constant NaN changed")
	}
	if plan.Equal(new(0.0), new(math.Copysign(0, -1))) {
		t.Error("-0 equals 0")
	}
}

type (
	tree   struct{ Children []tree }
	sealed struct{ id [16]byte }
	locked struct {
		sync.Mutex
		Gold int
	}
	private struct{ x int }
)

func (s sealed) MarshalText() ([]byte, error) { return s.id[:], nil }

func classOf[T any]() (shadow.Class, error) {
	plan, err := shadow.For[T]()
	if err != nil {
		return 0, err
	}
	return plan.Class, nil
}

func TestClasses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		classify func() (shadow.Class, error)
		want     shadow.Class
		refusal  string
	}{
		"marker":            {classify: classOf[struct{}]},
		"nested":            {classify: classOf[bag]},
		"embedded mutex":    {classify: classOf[locked]},
		"time":              {classify: classOf[struct{ At time.Time }], want: shadow.Custom},
		"flat marshaler":    {classify: classOf[[]sealed], want: shadow.Custom},
		"text keys":         {classify: classOf[map[string]int]},
		"pointer":           {classify: classOf[*item], want: shadow.Custom},
		"hidden memory":     {classify: classOf[*big.Int], want: shadow.Opaque},
		"interface":         {classify: classOf[struct{ V any }], want: shadow.Opaque},
		"recursive":         {classify: classOf[tree], want: shadow.Opaque},
		"nothing exported":  {classify: classOf[private], refusal: "no exported fields"},
		"the same, nested":  {classify: classOf[struct{ P []private }], refusal: ".P has no exported fields"},
		"the same, by base": {classify: classOf[struct{ private }], refusal: "no exported fields"},
		"function":          {classify: classOf[struct{ F func() }], refusal: ".F is a func"},
		"float keys":        {classify: classOf[map[float64]int], refusal: "keys of type float64"},
	} {
		got, err := c.classify()
		if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%s: error %v, want %q", name, err, c.refusal)
		}
		if c.refusal == "" && (err != nil || got != c.want) {
			t.Errorf("%s: class %d, %v; want %d", name, got, err, c.want)
		}
	}
}

func TestAMarshalersPrivateFieldsCount(t *testing.T) {
	t.Parallel()
	plan, err := shadow.For[struct {
		S sealed
		P private `json:"-"`
	}]()
	if err != nil {
		t.Fatal(err)
	}
	var a, b struct {
		S sealed
		P private `json:"-"`
	}
	if b.P.x = 1; !plan.Equal(&a, &b) {
		t.Error("a field that is left out counted as a change")
	}
	if b.S.id[15] = 1; plan.Equal(&a, &b) {
		t.Error("the change was missed")
	}
}

func TestEveryWordOfASmallValueCounts(t *testing.T) {
	plan, err := shadow.For[[5]float32]()
	if err != nil || !plan.Words {
		t.Fatalf("the plan is %+v, %v", plan, err)
	}
	for i := range 5 {
		var a, b [5]float32
		same := plan.Equal(&a, &b)
		if b[i] = 1; !same || plan.Equal(&a, &b) {
			t.Errorf("element %d is not compared", i)
		}
	}
	type hidden struct{ Shown, unshown int32 }
	if plan, _ := shadow.For[hidden](); !plan.Equal(&hidden{1, 2}, &hidden{1, 3}) {
		t.Error("an unexported field counts as a change")
	}
}

func TestWhatJSONLeavesOutIsNoChange(t *testing.T) {
	t.Parallel()
	if plan, err := shadow.For[bag](); err != nil || !plan.Equal(&bag{}, &bag{Cached: 1, hidden: 1}) {
		t.Error("a field that is not stored counts as a change", err)
	}
}
