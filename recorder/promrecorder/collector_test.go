package promrecorder_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/testing/pgtest"
	"github.com/worldstore/worldstore/recorder"
	"github.com/worldstore/worldstore/recorder/promrecorder"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestEachRecorderHasItsOwnSeries(t *testing.T) {
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	store, err := eventstore.Open(t.Context(), pgtest.New(t))
	check(err)
	defer store.Close()
	registry := prometheus.NewPedanticRegistry()
	for _, world := range []string{"east", "west"} {
		rec, err := recorder.Open(t.Context(), store, world, recorder.Config{})
		check(err)
		defer rec.Close(t.Context())
		check(registry.Register(promrecorder.NewCollector(rec)))
		if world == "east" {
			check(rec.CommitSync(t.Context(), 7))
			check(rec.Close(t.Context()))
		}
	}

	families, err := registry.Gather()
	check(err)
	got := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			got[family.GetName()+" "+m.GetLabel()[0].GetValue()] = m.GetGauge().GetValue() + m.GetCounter().GetValue()
		}
	}
	for series, want := range map[string]float64{"up east": 0, "up west": 1, "durable_tick east": 7, "durable_tick west": -1, "ticks_total east": 1} {
		if value, ok := got["worldstore_recorder_"+series]; !ok || value != want {
			t.Errorf("%s is %v (present: %v), want %v", series, value, ok, want)
		}
	}

	alerts, err := os.ReadFile("../../examples/prometheus/alerts.yml")
	check(err)
	for _, name := range regexp.MustCompile(`worldstore_recorder_\w+`).FindAllString(string(alerts), -1) {
		if _, ok := got[name+" west"]; !ok {
			t.Errorf("an example alert uses %s, which does not exist", name)
		}
	}
}
