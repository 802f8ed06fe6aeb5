package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/worldstore/worldstore/ecs"
	"github.com/worldstore/worldstore/upcast"
)

// position is a flag's value. It keeps the text, because "10m ago" parses into
// a time.
type position struct {
	into *ecs.Position
	text string
}

func (p *position) String() string { return p.text }

func (p *position) Type() string { return "POS" }

func (p *position) Set(text string) (err error) {
	if strings.TrimSpace(text) == "" { // which would be the head: all of history, to prune
		return errors.New("a position cannot be empty")
	}
	p.text = text
	*p.into, err = ecs.ParsePosition(text)
	return err
}

// positionFlag adds a flag whose default is what into holds. The zero Position shows as none.
func positionFlag(cmd *cobra.Command, into *ecs.Position, name, usage string) {
	p := &position{into: into}
	if *into != (ecs.Position{}) {
		p.text = into.String()
	}
	cmd.Flags().Var(p, name, usage)
}

func requiredPositionFlag(cmd *cobra.Command, into *ecs.Position, name, usage string) {
	positionFlag(cmd, into, name, usage)
	require(cmd, name)
}

// beforeRun adds a step to those that come between cmd's flags and its work, so before the database is opened.
func beforeRun(cmd *cobra.Command, step func(args []string) error) {
	earlier := cmd.PreRunE
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if earlier != nil {
			if err := earlier(cmd, args); err != nil {
				return err
			}
		}
		return step(args)
	}
}

// refuse makes it wrong usage for wrong to hold.
func refuse(cmd *cobra.Command, message string, wrong func(args []string) bool) {
	beforeRun(cmd, func(args []string) error {
		if wrong(args) {
			return usagef("%s", message)
		}
		return nil
	})
}

// require and exclusive stand in for cobra's own rules, whose errors do not count as usage and name no next step.
func require(cmd *cobra.Command, flag string) {
	kind, _ := pflag.UnquoteUsage(cmd.Flag(flag))
	refuse(cmd, fmt.Sprintf("%s needs --%s %s", cmd.Name(), flag, kind), func([]string) bool { return !cmd.Flags().Changed(flag) })
}

func exclusive(cmd *cobra.Command, flag, other string) {
	refuse(cmd, fmt.Sprintf("--%s and --%s cannot be used together", flag, other), func([]string) bool {
		return cmd.Flags().Changed(flag) && cmd.Flags().Changed(other)
	})
}

// checkNotEmpty keeps an unset shell variable from turning "--by $WHO" into everyone.
func checkNotEmpty(f *pflag.Flag) error {
	values := []string{f.Value.String()}
	if list, ok := f.Value.(pflag.SliceValue); ok {
		values = list.GetSlice()
	}
	if slices.Contains(values, "") {
		return fmt.Errorf("--%s is empty", f.Name)
	}
	return nil
}

// warnOfRepeats names each flag that holds one value and was given different ones.
// The flags remember only the last, so the arguments are parsed once more.
func (a *app) warnOfRepeats(cmd *cobra.Command) {
	again, given := pflag.NewFlagSet("", pflag.ContinueOnError), map[string]string{}
	again.AddFlagSet(cmd.Flags())
	_ = again.ParseAll(a.args, func(f *pflag.Flag, value string) error { // they have parsed before
		_, repeatable := f.Value.(pflag.SliceValue)
		if earlier, ok := given[f.Name]; ok && !repeatable && earlier != value {
			// The values stay out of it, since they may be tokens or passwords.
			a.warn(fmt.Sprintf("--%s takes one value and is given again; only the last counts", f.Name))
		}
		given[f.Name] = value
		return nil
	})
}

// rangeFlags adds --from and --to, which default to the whole history.
func rangeFlags(cmd *cobra.Command, from, to *ecs.Position) {
	*from, *to = ecs.First(), ecs.Head()
	positionFlag(cmd, from, "from", "where to start")
	positionFlag(cmd, to, "to", "where to end")
}

// allFlag adds --all, which takes the place of the argument WORLD.
func allFlag(cmd *cobra.Command) *bool {
	all := cmd.Flags().Bool("all", false, "do it for every world")
	refuse(cmd, cmd.Name()+" needs either a WORLD or --all", func(args []string) bool { return *all == (len(args) > 0) })
	return all
}

func selectionFlags(cmd *cobra.Command, s *ecs.Selection) {
	f := cmd.Flags()
	f.StringArrayVar(&s.Entities, "entity", nil, "select the entity with this `ID` (repeatable)")
	f.StringArrayVar(&s.Prefixes, "prefix", nil, "select the entities whose ids start with this `TEXT` (repeatable)")
	f.BoolVar(&s.Descendants, "descendants", false, "add their descendants, through ChildOf")
	f.BoolVar(&s.WithRefs, "with-refs", false, "add what they refer to")
	f.StringArrayVar(&s.With, "with", nil, "keep entities that have this `COMPONENT` (repeatable)")
	f.StringVar(&s.Where, "where", "", "keep entities for whose components this `JQ` program is true")
	f.StringArrayVar(&s.Only, "only", nil, "keep only this `COMPONENT` (repeatable)")
	f.StringArrayVar(&s.Without, "without", nil, "leave this `COMPONENT` out (repeatable)")
	f.StringArrayVar(&s.Resources, "resource", nil, "select the resource of this `NAME` (repeatable)")
}

func forceFlag(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "force", false, "fence a live writer instead of refusing")
}

// schemaFlag adds --schema, and reads its file if one is given.
func schemaFlag(cmd *cobra.Command, into **upcast.Schema, usage string) {
	path := cmd.Flags().String("schema", "", usage)
	beforeRun(cmd, func([]string) (err error) {
		if *path != "" {
			*into, err = upcast.ReadFile(*path)
		}
		return err
	})
}

func correctionFlag(cmd *cobra.Command, into *bool) {
	cmd.Flags().BoolVar(into, "correction", false, "accept a schema that rewrites a version already applied")
}
