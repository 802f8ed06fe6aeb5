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
	ecs.Position
	text string
}

func (p *position) String() string { return p.text }

func (p *position) Type() string { return "POS" }

func (p *position) Set(text string) (err error) {
	if strings.TrimSpace(text) == "" { // which would be the head: all of history, to prune
		return errors.New("a position cannot be empty")
	}
	p.text = text
	p.Position, err = ecs.ParsePosition(text)
	return err
}

func positionFlag(cmd *cobra.Command, name string, fallback ecs.Position, usage string) *position {
	p := &position{Position: fallback, text: fallback.String()}
	cmd.Flags().Var(p, name, usage)
	return p
}

func requiredPositionFlag(cmd *cobra.Command, name, usage string) *position {
	p := &position{}
	cmd.Flags().Var(p, name, usage)
	require(cmd, name)
	return p
}

// The annotations that checkFlag reads. Cobra's own rules are checked too late
// to count as usage, and in words that name no next step.
const (
	requiredFlag = "required"
	excludesFlag = "excludes"
)

func require(cmd *cobra.Command, flag string) { annotate(cmd, flag, requiredFlag, "true") }

func exclusive(cmd *cobra.Command, flag, other string) { annotate(cmd, flag, excludesFlag, other) }

func annotate(cmd *cobra.Command, flag, key, value string) {
	f := cmd.Flags().Lookup(flag)
	if f.Annotations == nil {
		f.Annotations = map[string][]string{}
	}
	f.Annotations[key] = append(f.Annotations[key], value)
}

func checkFlag(cmd *cobra.Command, f *pflag.Flag) error {
	if !f.Changed {
		if kind, _ := pflag.UnquoteUsage(f); f.Annotations[requiredFlag] != nil {
			return fmt.Errorf("%s needs --%s %s", cmd.Name(), f.Name, kind)
		}
		return nil
	}
	values := []string{f.Value.String()}
	if list, ok := f.Value.(pflag.SliceValue); ok {
		values = list.GetSlice()
	}
	if slices.Contains(values, "") { // an unset shell variable must not turn "--by $WHO" into everyone
		return fmt.Errorf("--%s is empty", f.Name)
	}
	if i := slices.IndexFunc(f.Annotations[excludesFlag], cmd.Flags().Changed); i >= 0 {
		return fmt.Errorf("--%s and --%s cannot be used together", f.Name, f.Annotations[excludesFlag][i])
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
func rangeFlags(cmd *cobra.Command) (from, to *position) {
	return positionFlag(cmd, "from", ecs.First(), "where to start"), positionFlag(cmd, "to", ecs.Head(), "where to end")
}

func selectionFlags(cmd *cobra.Command) *ecs.Selection {
	s, f := &ecs.Selection{}, cmd.Flags()
	f.StringArrayVar(&s.Entities, "entity", nil, "select the entity with this `ID` (repeatable)")
	f.StringArrayVar(&s.Prefixes, "prefix", nil, "select the entities whose ids start with this `TEXT` (repeatable)")
	f.BoolVar(&s.Descendants, "descendants", false, "add their descendants, through ChildOf")
	f.BoolVar(&s.WithRefs, "with-refs", false, "add what they refer to")
	f.StringArrayVar(&s.With, "with", nil, "keep entities that have this `COMPONENT` (repeatable)")
	f.StringVar(&s.Where, "where", "", "keep entities for whose components this `JQ` program is true")
	f.StringArrayVar(&s.Only, "only", nil, "keep only this `COMPONENT` (repeatable)")
	f.StringArrayVar(&s.Without, "without", nil, "leave this `COMPONENT` out (repeatable)")
	f.StringArrayVar(&s.Resources, "resource", nil, "select the resource of this `NAME` (repeatable)")
	return s
}

const forceUsage = "fence a live writer instead of refusing"

func forceFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("force", false, forceUsage) }

// schemaFlag adds --schema. The function reads its file, or gives nil.
func schemaFlag(cmd *cobra.Command, usage string) func() (*upcast.Schema, error) {
	path := cmd.Flags().String("schema", "", usage)
	return func() (*upcast.Schema, error) {
		if *path == "" {
			return nil, nil
		}
		return upcast.ReadFile(*path)
	}
}

func correctionFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("correction", false, "accept a schema that rewrites a version already applied")
}
