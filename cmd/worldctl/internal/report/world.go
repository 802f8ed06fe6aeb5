package report

import (
	"time"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// World is a line of worlds, and the answer of fork and rewind. First and Head
// are null for a world with no ticks.
type World struct {
	Name     string    `json:"name"`
	First    *ecs.Tick `json:"first"`
	Head     *ecs.Tick `json:"head"`
	Version  int       `json:"version"`
	Parent   *string   `json:"parent"`
	ForkTick *ecs.Tick `json:"fork_tick"`
	ID       string    `json:"id"` // changes when the name comes to stand for another history
}

// NewWorld converts a world.
func NewWorld(w eventstore.World) World {
	return World{
		Name: w.Name, First: when(!w.Empty, w.First), Head: when(!w.Empty, w.Head), Version: w.Version,
		Parent: text(w.Parent), ForkTick: when(w.Forked, w.ForkTick), ID: w.ID.String(),
	}
}

// Info is the answer of info.
type Info struct {
	World
	Events    int64               `json:"events"`
	Snapshots int64               `json:"snapshots"`
	Bytes     int64               `json:"bytes"`
	Tags      map[string]ecs.Tick `json:"tags"` // as in an export's header
	Live      bool                `json:"live"` // a writer holds the world
	Thinned   []Stretch           `json:"thinned,omitempty"`
	Health
}

// Health is the part of info that is also among the server's metrics.
type Health struct {
	HeadAge      *float64 `json:"head_age_seconds"` // null for a world with no ticks
	ReadModelLag ecs.Tick `json:"read_model_lag_ticks"`
	Transfers    int      `json:"transfers_waiting"`
	TransferWait float64  `json:"transfer_wait_seconds"`

	MaintenanceLag *float64 `json:"maintenance_lag_seconds,omitempty"` // absent with no policy
	HeldBy         *string  `json:"retention_held_by,omitempty"`       // a read model
}

// NewHealth converts a world's health.
func NewHealth(h eventstore.Health) Health {
	seconds := func(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }
	return Health{
		HeadAge:      when(!h.HeadTime.IsZero(), float64(max(0, time.Now().UnixMilli()-h.HeadTime.UnixMilli()))/1000),
		ReadModelLag: h.ReadModelLag, Transfers: h.Transfers, TransferWait: seconds(h.TransferWait),
		MaintenanceLag: when(h.HasPolicy, seconds(h.MaintenanceLag)), HeldBy: text(h.HeldBy),
	}
}

// NewInfo converts a world's description.
func NewInfo(info eventstore.Info, health eventstore.Health) Info {
	tags := make(map[string]ecs.Tick, len(info.Tags))
	for _, tag := range info.Tags {
		tags[tag.Name] = tag.Tick
	}
	return Info{World: NewWorld(info.World), Events: info.Events, Snapshots: info.Snapshots, Bytes: info.Bytes, Tags: tags, Live: info.Live, Thinned: NewStretches(info.Thinned), Health: NewHealth(health)}
}

// Tag is the answer of tag, and a line of its list.
type Tag struct {
	Name string   `json:"name"`
	Tick ecs.Tick `json:"tick"`
}

// NewTag converts a tag.
func NewTag(t eventstore.Tag) Tag { return Tag{Name: t.Name, Tick: t.Tick} }

// Untag is the answer of tag --delete.
type Untag struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
}

// Drop is the answer of drop.
type Drop struct {
	World   string `json:"world"`
	Dropped bool   `json:"dropped"`
}

// Snapshot is the answer of snapshot.
type Snapshot struct {
	World string   `json:"world"`
	Tick  ecs.Tick `json:"tick"`
	Taken bool     `json:"taken"`
}

// Compact is the answer of compact, for one world.
type Compact struct {
	World   string `json:"world"`
	Commits int64  `json:"commits"`
	Events  int64  `json:"events"`
}

// Prune is the answer of prune, for one world.
type Prune struct {
	World   string    `json:"world"`
	First   *ecs.Tick `json:"first"`
	Commits int64     `json:"commits"`
	Events  int64     `json:"events"`
	HeldBy  *string   `json:"held_by"`
	DryRun  bool      `json:"dry_run"`
}

// NewPrune converts the report of a prune.
func NewPrune(w eventstore.World, r eventstore.PruneReport, dryRun bool) Prune {
	return Prune{World: w.Name, First: when(!w.Empty, r.First), Commits: r.Commits, Events: r.Events, HeldBy: text(r.HeldBy), DryRun: dryRun}
}

// Database is the answer of the db commands.
type Database struct {
	Local         bool    `json:"local"`
	Running       bool    `json:"running"`
	URL           string  `json:"url"` // without its password
	ServerVersion *string `json:"server_version"`
	Migrated      *bool   `json:"migrated"` // null if it is not running
	DataDir       *string `json:"data_dir"`
	LogFile       *string `json:"log_file"`
	Format        *int    `json:"format"` // null unless it is migrated
}

// Format is the answer of db finalize.
type Format struct {
	Format int `json:"format"`
}

// URL is the answer of db url.
type URL struct {
	URL string `json:"url"`
}
