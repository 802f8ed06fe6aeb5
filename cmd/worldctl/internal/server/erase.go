package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/recorder"
)

func erase(ctx context.Context, c *call) (failed error) {
	options := recorder.EraseAllOptions{EraseOptions: recorder.EraseOptions{
		Entities: c.list("entity"), Descendants: c.flag("descendants"), Only: c.list("only"), Actors: c.list("actor"), Texts: c.list("text"),
		DryRun: !c.flag("yes"), Takeover: c.flag("force"),
	}}
	if c.err != nil {
		return c.err
	}
	if c.grant.worlds != nil {
		options.Match = c.grant.covers
	}
	allow := func(worlds []string) error {
		for _, world := range worlds {
			if !c.grant.covers(world) {
				return refuse(http.StatusForbidden, "forbidden", "an erase changes a world's forks and ancestors too, so the token must cover them all")
			}
		}
		return nil
	}
	shapes := []report.Erase{}
	for result, err := range c.ops.Erase(ctx, c.world, options, allow) {
		shapes, failed = append(shapes, report.NewErase(result, options.DryRun)), cmp.Or(failed, err)
	}
	return c.answer(shapes, failed)
}
