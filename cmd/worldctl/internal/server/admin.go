package server

import (
	"context"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func readAudit(ctx context.Context, c *call) error {
	entries := only(c.ops.Audit(ctx, c.world), func(e eventstore.AuditEntry) bool { return c.grant.covers(e.World) })
	return answerLines(c, entries, report.NewAuditEntry)
}

func listTokens(ctx context.Context, c *call) error {
	return answerLines(c, report.Each(c.ops.Tokens(ctx)), report.NewToken)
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
