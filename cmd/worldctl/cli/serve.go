package cli

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/server"
	"github.com/worldstore/worldstore/internal/jq"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the HTTP API and the timeline viewer",
		Long: `Serve the HTTP API, for engines in other languages, and the timeline viewer.
/openapi.yaml describes the routes.

Any address but loopback needs a token: one from "token create", WORLDSTORE_TOKEN or
WORLDSTORE_READ_TOKEN. Prefer those to the flags, which other users of the machine can see.
Ctrl-C or SIGTERM lets the requests in progress finish.`,
		Example: `worldctl serve
WORLDSTORE_TOKEN=$(openssl rand -hex 32) worldctl serve --listen :7411`,
	}
	var config server.Config
	f := cmd.Flags()
	f.StringVar(&config.Address, "listen", server.DefaultAddress, "listen on this `ADDR`")
	f.StringVar(&config.Token, "token", "", "require this `TOKEN` (default: WORLDSTORE_TOKEN)")
	f.StringVar(&config.ReadToken, "read-token", "", "accept this `TOKEN` for reading only (default: WORLDSTORE_READ_TOKEN)")
	f.BoolVar(&config.Anonymous, "anonymous", false, "on loopback, ask for no token although the database has held some")
	f.StringArrayVar(&config.Hosts, "allow-host", nil, "on loopback, also answer to this `HOST`, such as a proxy's (repeatable)")
	f.Int64Var(&config.MaxBody, "max-body", server.DefaultMaxBody, "the largest request body, in `BYTES`")
	f.IntVar(&config.MaxWorlds, "max-worlds", server.DefaultMaxWorlds, "keep up to `N` worlds in memory between writes")
	f.IntVar(&config.MaxStreams, "max-streams", server.DefaultMaxStreams, "allow up to `N` live streams at once")
	f.IntVar(&config.MetricWorlds, "metric-worlds", server.DefaultMetricWorlds, "give up to `N` worlds series of their own in /metrics")
	f.DurationVar(&config.Timeout, "timeout", server.DefaultTimeout, "end a request that makes no progress for this long")
	f.DurationVar(&config.Hold, "hold", server.DefaultHold, "remain a world's live writer for this long after a write")
	noMaintain := f.Bool("no-maintain", false, "leave the policies of retain to other maintainers")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if min(config.MaxBody, int64(config.MaxWorlds), int64(config.MaxStreams), int64(config.MetricWorlds), int64(config.Timeout), int64(config.Hold)) <= 0 {
			return usagef("--max-body, --max-worlds, --max-streams, --metric-worlds, --timeout and --hold must be above zero")
		}
		config.Token = cmp.Or(config.Token, os.Getenv("WORLDSTORE_TOKEN"))
		config.ReadToken = cmp.Or(config.ReadToken, os.Getenv("WORLDSTORE_READ_TOKEN"))
		config.Schema, config.Logger = a.config.Schema, a.logger()
		s, err := server.Listen(config)
		if errors.Is(err, server.ErrNeedsToken) && !config.Anonymous {
			if config.StoredTokens, err = a.hasStoredTokens(cmd.Context()); err == nil {
				s, err = server.Listen(config)
			}
		}
		if errors.Is(err, server.ErrNeedsToken) {
			return usagef("%w: set WORLDSTORE_TOKEN, WORLDSTORE_READ_TOKEN or both, or use token create", err)
		}
		if err != nil {
			return err
		}
		if err = a.open(cmd.Context()); err == nil {
			shape := map[string]string{"url": s.URL()}
			err = cmp.Or(a.result(shape, "Serving the viewer and the API at %s", s.URL()), a.out.Flush())
		}
		if err != nil {
			return errors.Join(err, s.Close())
		}
		jq.Isolate() // requests bring programs, in where and in schemas
		if !*noMaintain {
			defer a.store.StartMaintainer(cmd.Context())()
		}
		return s.Serve(cmd.Context(), a.store)
	}
	return cmd
}

func (a *app) hasStoredTokens(ctx context.Context) (bool, error) {
	if err := a.open(ctx); err != nil {
		return false, err
	}
	tokens, err := a.store.Tokens(ctx)
	return len(tokens) > 0, err
}
