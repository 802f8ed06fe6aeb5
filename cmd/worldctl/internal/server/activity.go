package server

import (
	"context"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/eventstore"
)

// The shapes of the timeline, which no command prints.
type (
	activity struct {
		From    ecs.Tick `json:"from"`
		To      ecs.Tick `json:"to"`
		Spacing ecs.Tick `json:"spacing"`
		Buckets []bucket `json:"buckets"`
		Marks   []mark   `json:"marks"`

		Thinned []report.Stretch `json:"thinned,omitempty"`
	}
	bucket struct {
		From   ecs.Tick `json:"from"`
		To     ecs.Tick `json:"to"`
		Events int64    `json:"events"`
	}
	mark struct {
		Tick    ecs.Tick `json:"tick"`
		Kind    ecs.Kind `json:"kind"`
		Version int      `json:"version"`
		Who     string   `json:"who,omitempty"`
		Reason  string   `json:"reason,omitempty"`
	}
)

func readActivity(ctx context.Context, c *call) error {
	query := eventstore.ActivityQuery{Buckets: int(c.integer("buckets", 0, 1, 2000))}
	query.From, query.To = c.span()
	log, err := c.log(ctx)
	if err != nil {
		return err
	}
	found, err := log.Activity(ctx, query)
	if err != nil {
		return err
	}
	shape := activity{From: found.From, To: found.To, Spacing: found.Spacing, Buckets: []bucket{}, Marks: []mark{}, Thinned: report.NewStretches(found.Thinned)}
	for _, b := range found.Buckets {
		shape.Buckets = append(shape.Buckets, bucket(b))
	}
	for _, m := range found.Marks {
		if m.Reason == "" || !c.grant.covers(m.World) {
			m.Who, m.Reason = "", ""
		}
		shape.Marks = append(shape.Marks, mark{m.Tick, m.Kind, m.Version, m.Who, m.Reason})
	}
	return c.answer(shape, nil)
}
