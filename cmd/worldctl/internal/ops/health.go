package ops

import (
	"context"
	"time"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

// Health gathers the figures that info and the server's metrics share. It runs
// for each world in every scrape, so its cost must not grow with the history.
func (s *Session) Health(ctx context.Context, log *eventstore.Log) (report.Health, error) {
	found, err := log.Health(ctx)
	health := report.Health{ReadModelLag: found.ReadModelLag}
	if found.HasPolicy {
		health.MaintenanceLag = new(found.MaintenanceLag.Round(time.Millisecond).Seconds())
	}
	if found.HeldBy != "" {
		health.HeldBy = &found.HeldBy
	}
	health.Transfers, health.TransferWait = found.Transfers, found.TransferWait.Round(time.Millisecond).Seconds()
	if !found.HeadTime.IsZero() {
		health.HeadAge = new(float64(max(0, time.Now().UnixMilli()-found.HeadTime.UnixMilli())) / 1000)
	}
	return health, err
}

// Info describes a world in full.
func (s *Session) Info(ctx context.Context, log *eventstore.Log) (report.Info, error) {
	info, err := log.Info(ctx)
	if err != nil {
		return report.Info{}, err
	}
	health, err := s.Health(ctx, log)
	return report.NewInfo(info, health), err
}
