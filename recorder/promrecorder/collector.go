// Package promrecorder reports a recorder's health to Prometheus. It is a package of
// its own, so that a game that does not import it does not link the Prometheus client.
//
//	collector := promrecorder.NewCollector(rec)
//	prometheus.MustRegister(collector)
//	defer prometheus.Unregister(collector)
package promrecorder

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/worldstore/worldstore/recorder"
)

type collector struct {
	rec    *recorder.Recorder
	labels prometheus.Labels
}

// NewCollector returns the series worldstore_recorder_*, labelled with the recorder's
// world: up, which is 0 once it has stopped, and the numbers of [recorder.Stats]. A scrape
// does not touch the database. One world can have one collector registered at a time.
func NewCollector(rec *recorder.Recorder) prometheus.Collector {
	c := collector{rec, prometheus.Labels{"world": ""}}
	if log := rec.Log(); log != nil {
		c.labels["world"] = log.Name()
	}
	return c
}

func (c collector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c collector) Collect(out chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	send := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("worldstore_recorder_"+name, help, nil, c.labels), kind, value)
	}
	stats, up := c.rec.Stats(), 0.0
	if c.rec.Err() == nil {
		up = 1
	}
	send(gauge, "up", "1 until the recorder is closed, fenced or fails.", up)
	send(gauge, "head_tick", "The newest tick committed, or -1.", float64(stats.Head))
	send(gauge, "durable_tick", "The newest tick that a crash cannot lose, or -1.", float64(stats.Durable))
	send(gauge, "lag_seconds", "How long the oldest confirmed tick has waited to become durable.", stats.Lag.Seconds())
	send(gauge, "buffered_ticks", "Confirmed ticks that are not yet durable.", float64(stats.BufferedTicks))
	send(gauge, "buffered_bytes", "The size of those ticks.", float64(stats.BufferedBytes))
	send(counter, "ticks_total", "Ticks made durable.", float64(stats.Ticks))
	send(counter, "events_total", "Events made durable.", float64(stats.Events))
	send(counter, "retries_total", "Writes that failed and were repeated.", float64(stats.Retries))
	send(counter, "stalls_total", "Commits that found the buffer full.", float64(stats.Stalls))
	send(counter, "slow_writes_total", "Writes that were kept waiting for seconds.", float64(stats.SlowWrites))
}
