package server

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/internal/base/glob"
	"github.com/worldstore/worldstore/internal/base/panics"
)

// scrapeTimeout is inside Prometheus's default of 10 s, so that a slow database costs only the worlds' series.
const scrapeTimeout = 8 * time.Second

// worldSeries measures, for one scrape, the first Config.MetricWorlds of the worlds
// that the caller may see and that fit any of the patterns, if there are some.
func (s *Server) worldSeries(ctx context.Context, c *call, patterns []string) prometheus.Gatherer {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	registry := prometheus.NewRegistry()
	add := promauto.With(prometheus.WrapRegistererWithPrefix("worldstore_", registry))
	set := func(world, name, help string, value *float64) {
		if value != nil {
			add.NewGauge(prometheus.GaugeOpts{Name: "world_" + name, Help: help, ConstLabels: prometheus.Labels{"world": world}}).Set(*value)
		}
	}
	up := add.NewGauge(prometheus.GaugeOpts{Name: "world_metrics_up", Help: "1 if the worlds could be measured."})
	held := add.NewGaugeVec(prometheus.GaugeOpts{Name: "world_retention_held", Help: "1 for a read model whose checkpoint keeps more than the policy does."}, []string{"world", "read_model"})
	omitted := add.NewGauge(prometheus.GaugeOpts{Name: "worlds_omitted", Help: "Worlds that have no series, for being past --metric-worlds."})

	worlds, err := s.store.Worlds(ctx)
	if err != nil {
		return registry
	}
	s.sizes.keepOnly(worlds)
	worlds = slices.DeleteFunc(worlds, func(w eventstore.World) bool {
		return !c.grant.covers(w.Name) || patterns != nil && !slices.ContainsFunc(patterns, func(p string) bool { return glob.Match(p, w.Name) })
	})
	omitted.Set(float64(max(0, len(worlds)-s.config.MetricWorlds)))
	worlds = worlds[:min(len(worlds), s.config.MetricWorlds)]
	up.Set(1)
	measured := s.measureSizes(worlds)
	for _, w := range worlds {
		var found eventstore.Health
		log, err := s.store.Log(ctx, w.Name)
		if err == nil {
			found, err = log.Health(ctx) // whose cost does not grow with the history
		}
		if err != nil {
			if !errors.Is(err, eventstore.ErrNotFound) && !errors.Is(err, eventstore.ErrRewound) {
				up.Set(0)
			}
			continue
		}
		h := report.NewHealth(found)
		if h.HeldBy != nil {
			held.WithLabelValues(w.Name, *h.HeldBy).Set(1)
		}
		set(w.Name, "head_age_seconds", "Time since that of the newest commit.", h.HeadAge)
		set(w.Name, "read_model_lag_ticks", "How far the slowest read model is behind the head.", new(float64(h.ReadModelLag)))
		set(w.Name, "maintenance_lag_seconds", "Time since the world's policy was last applied in full.", h.MaintenanceLag)
		set(w.Name, "transfers_waiting", "Transfers under way from the world or to it.", new(float64(h.Transfers)))
		set(w.Name, "transfer_wait_seconds", "Time since the oldest of them was sent.", &h.TransferWait)
	}
	select {
	case <-measured:
	case <-time.After(scrapeTimeout / 2):
	case <-ctx.Done():
	}
	s.sizes.mu.Lock()
	defer s.sizes.mu.Unlock()
	for _, w := range worlds {
		set(w.Name, "bytes", "Space that the history takes.", s.sizes.known[w.ID].bytes)
	}
	return registry
}

// sizes remembers the worlds' bytes. Measuring one reads all its commits, so it is done
// behind the scrape, and again only after a hundred times as long as it took.
type sizes struct {
	mu      sync.Mutex
	known   map[eventstore.WorldID]size
	running map[eventstore.WorldID]bool // being measured, or waiting for it
}

type size struct {
	bytes *float64 // nil until it is measured
	until time.Time
}

func (z *sizes) keepOnly(worlds []eventstore.World) {
	exists := map[eventstore.WorldID]bool{}
	for _, w := range worlds {
		exists[w.ID] = true
	}
	z.mu.Lock()
	defer z.mu.Unlock()
	maps.DeleteFunc(z.known, func(id eventstore.WorldID, _ size) bool { return !exists[id] })
}

// measureSizes measures, one after another, those of the worlds that are due and that no other scrape is measuring.
func (s *Server) measureSizes(worlds []eventstore.World) (done chan struct{}) {
	z := &s.sizes
	z.mu.Lock()
	defer z.mu.Unlock()
	var due []eventstore.World
	for _, w := range worlds {
		if !z.running[w.ID] && time.Now().After(z.known[w.ID].until) {
			z.running[w.ID], due = true, append(due, w)
		}
	}
	done = make(chan struct{})
	go func() {
		defer close(done)
		for _, w := range due {
			var info eventstore.Info
			began := time.Now()
			err := panics.Log(s.config.Logger, panics.Catch(func() error {
				log, err := s.store.Log(s.stopping, w.Name)
				if err == nil {
					info, err = log.Info(s.stopping)
				}
				return err
			}))
			z.mu.Lock()
			if delete(z.running, w.ID); err == nil {
				z.known[info.ID] = size{new(float64(info.Bytes)), time.Now().Add(min(100*time.Since(began), time.Hour))}
			}
			z.mu.Unlock()
		}
	}()
	return done
}
