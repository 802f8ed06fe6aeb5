package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/worldstore/worldstore/cmd/worldctl/internal/display"
	"github.com/worldstore/worldstore/eventstore"
	"github.com/worldstore/worldstore/localdb"
)

// completionPatience is how long the Tab key may wait for the database.
const completionPatience = 5 * time.Second

// addCompletion completes worlds, tags and files, going by the names in the
// usage line and of the flags' values.
func (a *app) addCompletion(cmd *cobra.Command) {
	if cmd.HasSubCommands() || !cmd.Runnable() {
		return
	}
	complete := func(kind string) cobra.CompletionFunc {
		return func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
			if strings.HasPrefix(kind, "FILE") {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return slices.DeleteFunc(a.candidates(cmd.Context(), kind, args), func(name string) bool {
				return !strings.HasPrefix(name, prefix) || display.Escape(name) != name
			}), cobra.ShellCompDirectiveNoFileComp
		}
	}
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if names := parameters(cmd); len(args) < len(names) {
			return complete(strings.Trim(names[len(args)], "[]"))(cmd, args, prefix)
		}
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		// Cobra keeps these functions for the life of the process, so only a
		// run that is completing registers them.
		if kind, _ := pflag.UnquoteUsage(f); kind != "" && a.completing {
			_ = cmd.RegisterFlagCompletionFunc(f.Name, complete(kind)) // fails only if there is one already
		}
	})
}

// candidates lists the values of a kind, as far as the database will say at
// once. It never starts the local one.
func (a *app) candidates(ctx context.Context, kind string, args []string) (names []string) {
	switch kind {
	case "POS":
		names = []string{"first", "head"}
	case "WORLD", "TAG":
	default:
		return nil
	}
	if a.givenURL() == "" {
		if status, err := localdb.Status(localdb.Config{}); err != nil || !status.Running {
			return names
		}
	}
	ctx, cancel := context.WithTimeout(ctx, completionPatience)
	defer cancel()
	if a.open(ctx) != nil {
		return names
	}
	if kind == "WORLD" {
		worlds, _ := a.store.Worlds(ctx) // none on failure
		for _, w := range worlds {
			names = append(names, w.Name)
		}
		return names
	}
	var tags []eventstore.Tag
	if len(args) > 0 {
		if log, err := a.store.Log(ctx, args[0]); err == nil {
			tags, _ = log.Tags(ctx) // none on failure
		}
	}
	for _, tag := range tags {
		names = append(names, tag.Name)
	}
	return names
}
