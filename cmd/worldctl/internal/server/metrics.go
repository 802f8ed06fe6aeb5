package server

import (
	"context"
	"net/http"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics are those of the server as a whole. world_metrics.go has each world's.
type metrics struct {
	registry      *prometheus.Registry
	requests      *prometheus.CounterVec
	durations     *prometheus.HistogramVec
	ticks, events prometheus.Counter
	loads         prometheus.Counter
	worlds        prometheus.Gauge
	streams       prometheus.Gauge
}

func newMetrics(pool *pgxpool.Pool) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(prometheus.WrapRegistererWithPrefix("worldstore_", registry))
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "db_connections_in_use", Help: "Database connections in use."},
		func() float64 { return float64(pool.Stat().AcquiredConns()) })
	add.NewCounterFunc(prometheus.CounterOpts{Name: "db_wait_seconds_total", Help: "Time spent waiting for a free database connection."},
		func() float64 { return pool.Stat().EmptyAcquireWaitTime().Seconds() })
	return &metrics{
		registry:  registry,
		requests:  add.NewCounterVec(prometheus.CounterOpts{Name: "http_requests_total", Help: "Requests answered."}, []string{"route", "code"}),
		durations: add.NewHistogramVec(prometheus.HistogramOpts{Name: "http_request_duration_seconds", Help: "Time to answer, streams aside."}, []string{"route"}),
		ticks:     add.NewCounter(prometheus.CounterOpts{Name: "ticks_written_total", Help: "Ticks made durable."}),
		events:    add.NewCounter(prometheus.CounterOpts{Name: "events_written_total", Help: "Events made durable."}),
		loads:     add.NewCounter(prometheus.CounterOpts{Name: "world_loads_total", Help: "Times that a write had to load its world first."}),
		worlds:    add.NewGauge(prometheus.GaugeOpts{Name: "worlds_in_memory", Help: "Worlds kept in memory for the next write."}),
		streams:   add.NewGauge(prometheus.GaugeOpts{Name: "streams_open", Help: "Live streams open."}),
	}
}

func (m *metrics) observe(route route, next http.Handler) http.Handler {
	labels := prometheus.Labels{"route": route.method + " " + route.path}
	if !strings.HasSuffix(route.path, "/stream") {
		next = promhttp.InstrumentHandlerDuration(m.durations.MustCurryWith(labels), next)
	}
	return promhttp.InstrumentHandlerCounter(m.requests.MustCurryWith(labels), next)
}

func (s *Server) readMetrics(ctx context.Context, c *call) error {
	patterns := c.list("world")
	if c.err != nil {
		return c.err
	}
	series := prometheus.Gatherers{s.worldSeries(ctx, c, patterns)}
	if c.grant.worlds == nil { // the server's own count the work of every world
		series = append(series, s.metrics.registry)
	}
	promhttp.HandlerFor(series, promhttp.HandlerOpts{}).ServeHTTP(c.w, c.request)
	return nil
}
