package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/cmd/worldctl/internal/report"
	"github.com/worldstore/worldstore/eventstore"
)

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "token",
		Short:   "Give out and revoke tokens for serve",
		Long:    "Give out and revoke tokens for serve, each limited to some worlds and rights.",
		Example: `worldctl token create support --world 'shard-*' --allow read`,
	}
	cmd.AddCommand(a.createTokenCommand(), &cobra.Command{
		Use:     "list",
		Short:   "List the tokens",
		Example: `worldctl token list`,
		RunE:    a.withStore(a.listTokens),
	}, &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a token within 5 s, its open streams included",
		Example: `worldctl token revoke support`,
		RunE: a.withStore(func(ctx context.Context, args []string) error {
			err := a.store.RevokeToken(ctx, args[0])
			return a.conclude(err, report.Revoked{Name: args[0], Revoked: true}, "Revoked the token %s.", args[0])
		}),
	})
	return cmd
}

func (a *app) createTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME --world PATTERN --allow RIGHTS [flags]",
		Short: "Make a token, and print it once",
		Long: `Make a token, and print it. Only its hash is stored, so it cannot be shown again.

The rights are read, which includes dry runs; write, for a game's ticks, schema and
tags; and operate, for restore, drop and the like. None implies another.`,
		Example: `worldctl token create support --world 'shard-*' --allow read
worldctl token create east --world shard-east --allow read,write`,
	}
	worlds := cmd.Flags().StringArray("world", nil, "cover the worlds that fit this `PATTERN`, a name or a glob (repeatable)")
	allow := cmd.Flags().StringArray("allow", nil, "give these `RIGHTS`, of read,write,operate")
	require(cmd, "world")
	require(cmd, "allow")
	cmd.RunE = a.withStore(func(ctx context.Context, args []string) error {
		shape, err := a.ops.CreateToken(ctx, args[0], *worlds, *allow)
		return a.conclude(err, shape, "%s", shape.Token)
	})
	return cmd
}

func (a *app) listTokens(ctx context.Context, _ []string) error {
	return printRows(a, report.Each(a.ops.Tokens(ctx)), report.NewToken, "No tokens.", func(t eventstore.Token) []string {
		return []string{t.Name, strings.Join(t.Worlds, " "), strings.Join(t.Rights, ","), display.Time(t.Created)}
	}, left("NAME"), left("WORLDS"), left("ALLOW"), left("CREATED"))
}
