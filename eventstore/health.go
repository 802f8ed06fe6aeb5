package eventstore

import (
	"context"
	"time"

	"github.com/worldstore/worldstore/ecs"
)

// Health is the figures by which a monitor tells that a world is well.
type Health struct {
	HeadTime     time.Time     // that the newest commit states; zero while the world is empty
	ReadModelLag ecs.Tick      // from the oldest checkpoint to the head; 0 if there is none
	Transfers    int           // under way, from the world or to it
	TransferWait time.Duration // since the oldest of them was sent

	// HasPolicy says that a [Policy] covers the world. MaintenanceLag is then the time since a maintainer
	// last left nothing undone, or since the policy was stored, and HeldBy the read model that stops them, if any.
	HasPolicy      bool
	MaintenanceLag time.Duration
	HeldBy         string
}

// Health takes a few lookups by key, however long the history is.
func (l *Log) Health(ctx context.Context) (health Health, err error) {
	err = l.read(ctx, func(v *view) error {
		if v.world.Empty {
			return nil
		}
		head, err := v.resolve(ctx, ecs.Head())
		if err != nil {
			return err
		}
		health.HeadTime = head.Time
		if err := v.maintenanceHealth(ctx, &health); err != nil {
			return err
		}
		checkpoints, err := v.q.ListCheckpoints(ctx, v.family, v.row.World)
		for _, c := range checkpoints {
			health.ReadModelLag = max(health.ReadModelLag, ecs.Tick(head.Tick-c.Tick))
		}
		return err
	})
	if err != nil {
		return health, err
	}
	open, err := l.store.queries.CountTransfers(ctx, l.name)
	health.Transfers, health.TransferWait = int(open.Open), time.Duration(open.OldestSeconds*float64(time.Second))
	return health, classify(ctx, err)
}
