package server

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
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
		if slices.ContainsFunc(worlds, func(world string) bool { return !c.grant.covers(world) }) {
			return refuse(http.StatusForbidden, "forbidden", "an erase changes a world's forks and ancestors too, so the token must cover them all")
		}
		return nil
	}
	var shapes []report.Erase
	for result, err := range c.ops.Erase(ctx, c.world, options, allow) {
		if result.InHead {
			result.Warnings = append(result.Warnings, "a game that posts ticks to this world without the parameter generation is not told of an erase, and stores the data again; the clients for TypeScript and Python are told")
		}
		if failed = cmp.Or(failed, err); err == nil {
			shapes = append(shapes, report.NewErase(result, options.DryRun))
		}
	}
	if failed != nil && len(shapes) > 0 && !options.DryRun {
		r := c.grant.explain(failed)
		return refuse(r.status, r.Code, "%s; the erase is done in %s, but not in all", r.Message, display.Count(len(shapes), "world"))
	}
	return answerLines(c, report.Each(shapes, failed), c.grant.showErase)
}

// showErase leaves out which SQL schemas have rows of dropped worlds, since those may be any in the database.
func (g grant) showErase(e report.Erase) report.Erase {
	for i, warning := range e.Warnings {
		if g.worlds != nil && strings.HasPrefix(warning, "the SQL schema ") {
			e.Warnings[i] = "the rows of dropped worlds in SQL tables are not erased; a token for all worlds is told where they are"
		}
	}
	e.Warnings = slices.Compact(e.Warnings)
	return e
}
