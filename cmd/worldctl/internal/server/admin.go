package server

import (
	"context"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
)

func readAudit(ctx context.Context, c *call) error {
	out := c.output(typeLines)
	for entry, err := range c.ops.Audit(ctx, c.world) {
		if err == nil && c.grant.covers(entry.World) {
			err = report.Write(out, report.NewAuditEntry(entry))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func listTokens(ctx context.Context, c *call) error {
	tokens, err := c.ops.Tokens(ctx)
	return answerLines(c, tokens, err, report.NewToken)
}

func createToken(ctx context.Context, c *call) error {
	name, worlds, allow := c.text("name"), c.list("world"), c.list("allow")
	if c.require("name", "world", "allow"); c.err != nil {
		return c.err
	}
	return c.answer(c.ops.CreateToken(ctx, name, worlds, allow))
}

func revokeToken(ctx context.Context, c *call) error {
	name := c.request.PathValue("name")
	return c.answer(report.Revoked{Name: name, Revoked: true}, c.ops.Store.RevokeToken(ctx, name))
}
