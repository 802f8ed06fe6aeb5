package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/worldstore/worldstore/internal/base/suggest"
	"github.com/worldstore/worldstore/internal/jq"
)

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     a.config.Name,
		Version: a.config.Version,
		Short:   "Keep the whole history of a game's world in PostgreSQL",
		Long: `Keep the whole history of a game's world in PostgreSQL: record it, query it,
open old saves in new builds, and go back in time.

The database is --db, else WORLDSTORE_URL, else a private local PostgreSQL that
starts on first use. Exit status: 0 done, 1 failed, 2 wrong usage.`,
		Example: `worldctl demo
worldctl import arena match.jsonl
worldctl state arena --at "10m ago" --entity 42`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.begin,
	}
	root.PersistentFlags().StringVar(&a.db, "db", a.db, "PostgreSQL `URL` (default: WORLDSTORE_URL, else the local database)")
	root.PersistentFlags().BoolVar(&a.json, "json", a.json, "print one JSON object a line")
	root.SetFlagErrorFunc(explainFlag)

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Record", []*cobra.Command{a.demoCommand(), a.importCommand(), a.mergeCommand(), a.moveCommand(), a.transfersCommand(), a.upgradeCommand()}},
		{"Read", []*cobra.Command{
			a.worldsCommand(), a.infoCommand(), a.stateCommand(), a.historyCommand(), a.diffCommand(), a.findCommand(),
			a.playCommand(), a.exportCommand(), a.sqlCommand(), a.projectCommand(),
		}},
		{"Go back", []*cobra.Command{a.tagCommand(), a.forkCommand(), a.restoreCommand(), a.rewindCommand()}},
		{"Operate", []*cobra.Command{
			a.serveCommand(), a.snapshotCommand(), a.verifyCommand(), a.compactCommand(), a.thinCommand(), a.pruneCommand(),
			a.retainCommand(), a.maintainCommand(), a.eraseCommand(), a.dropCommand(),
			a.auditCommand(), a.tokenCommand(), a.dbCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title + ":"})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(positionsTopic(), selectionsTopic())
	root.SetHelpCommand(helpCommand())
	root.SetOut(a.out)
	root.SetErr(a.err)
	root.InitDefaultCompletionCmd()
	a.prepare(root)
	return root
}

func (a *app) execute(ctx context.Context, args []string) (err error) {
	a.completing = len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd)
	root := a.rootCommand()
	args = append([]string{}, args...) // nil would mean os.Args
	if cmd, _, err := root.Find(args); err == nil && cmd.Name() == "sql" {
		shieldComments(args)
	}
	a.args = args
	root.SetArgs(args)
	a.command, err = root.ExecuteContextC(ctx)
	return err
}

// prepare gives cmd and its subcommands what follows from their usage lines:
// the check of their arguments, and completion.
func (a *app) prepare(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.DisableFlagsInUseLine = strings.Contains(cmd.Use, "[flags]")
	if cmd.Example != "" {
		examples := strings.ReplaceAll(strings.TrimSpace(cmd.Example), "worldctl ", a.config.Name+" ")
		cmd.Example = "  " + strings.ReplaceAll(examples, "\n", "\n  ")
	}
	switch {
	case cmd.HasSubCommands():
		cmd.Args = knownSubcommand
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	case cmd.Runnable() && cmd.Args == nil:
		cmd.Args = checkArguments
	}
	a.addCompletion(cmd)
	for _, sub := range cmd.Commands() {
		a.prepare(sub)
	}
}

// begin runs between cobra's parsing and the command. Every error up to its end
// is one of usage.
func (a *app) begin(cmd *cobra.Command, _ []string) error {
	var faults []error
	cmd.Flags().Visit(func(f *pflag.Flag) { faults = append(faults, checkNotEmpty(f)) })
	if err := cmp.Or(cmp.Or(faults...), applyReason(cmd)); err != nil {
		return err
	}
	a.warnOfRepeats(cmd)
	if cmd.Name() == "upgrade" || slices.ContainsFunc([]string{"where", "when", "dry-run"}, cmd.Flags().Changed) {
		jq.Isolate() // these try a program out, and a careless one must not take the machine's memory
	}
	a.started = true
	return nil
}

// parameters returns the arguments in a usage line, such as WORLD and [ENTITY].
func parameters(cmd *cobra.Command) []string {
	words := strings.Fields(cmd.Use)[1:]
	if i := slices.IndexFunc(words, func(w string) bool { return w == "[flags]" || strings.HasPrefix(w, "--") }); i >= 0 {
		return words[:i]
	}
	return words
}

// optional returns a command's one argument, or "" if it was left out.
func optional(args []string) string { return append(args, "")[0] }

func checkArguments(cmd *cobra.Command, args []string) error {
	names := parameters(cmd)
	switch {
	case len(args) > len(names) && args[len(names)] == "ago":
		return errors.New(`unexpected argument "ago": put the position in quotes, as in "10m ago"`)
	case len(args) > len(names):
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	case len(args) < len(names) && names[len(args)][0] != '[':
		return fmt.Errorf("%s needs %s", cmd.Name(), names[len(args)])
	}
	if i := slices.Index(args, ""); i >= 0 {
		return fmt.Errorf("%s is empty", strings.Trim(names[i], "[]"))
	}
	return nil
}

func knownSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	return fmt.Errorf("unknown command %q%s", args[0], didYouMean(args[0], names, ""))
}

// didYouMean ends a message with the names that begin with word, or else with the nearest, if any is close.
func didYouMean(word string, names []string, dashes string) string {
	similar := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, word) })
	if meant := cmp.Or(strings.Join(similar, " or "+dashes), suggest.Nearest(word, slices.Values(names))); meant != "" {
		return "; did you mean " + dashes + meant + "?"
	}
	return ""
}

// explainFlag words the error of a flag, and adds to an unknown one the flags that it resembles.
func explainFlag(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		name, cause := invalid.GetFlag().Name, invalid.Unwrap()
		if number, ok := errors.AsType[*strconv.NumError](cause); ok && errors.Is(number, strconv.ErrSyntax) {
			wanted := map[string]string{"ParseBool": "true or false", "ParseFloat": "a number"}[number.Func]
			return fmt.Errorf("--%s takes %s, not %q", name, cmp.Or(wanted, "a whole number"), invalid.GetValue())
		}
		return fmt.Errorf("--%s: %w", name, cause)
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if cmd.HasSubCommands() && len(cmd.Flags().Args()) > 0 { // the command is what was misspelt
		return knownSubcommand(cmd, cmd.Flags().Args())
	}
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	name := cmp.Or(unknown.GetSpecifiedShortnames(), unknown.GetSpecifiedName())
	return fmt.Errorf("%w%s", err, didYouMean(name, names, "--"))
}
