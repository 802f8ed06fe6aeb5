package server

import (
	"context"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/projection"
)

func find(ctx context.Context, c *call) error {
	c.require("when")
	options := projection.FindOptions{When: c.text("when"), Bisect: c.flag("bisect"), Options: projection.Options{Selection: c.selection()}}
	options.From, options.To = c.span()
	if c.err != nil {
		return c.err
	}
	commit, found, err := c.ops.Find(ctx, c.world, options)
	if err != nil {
		return err
	}
	if out := c.output(typeLines); found {
		return report.Write(out, report.NewFound(commit))
	}
	return nil
}
