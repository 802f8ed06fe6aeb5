package cli

import "github.com/spf13/cobra"

// helpCommand differs from cobra's own in that an unknown topic is wrong usage.
func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "help [COMMAND]",
		Short: "Show the help of a command or a topic",
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
			if parent, rest, err := cmd.Root().Find(args); err == nil && len(rest) == 0 {
				for _, sub := range parent.Commands() {
					if sub.IsAvailableCommand() || sub.IsAdditionalHelpTopicCommand() {
						names = append(names, sub.Name())
					}
				}
			}
			return names, cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err == nil && topic.HasSubCommands() {
				err = knownSubcommand(topic, rest)
			}
			if err != nil {
				return usageError{err}
			}
			topic.InitDefaultHelpFlag()
			topic.InitDefaultVersionFlag()
			return topic.Help()
		},
	}
}

func positionsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "positions",
		Short: "How to name a moment: POS",
		Long: `A position, POS, names one commit of a world.

  1200                   that tick or, in a gap, the commit before it
  first, head            the oldest and the newest commit
  head-60                60 ticks before the head
  before-raid            a tag
  2026-01-05T10:00:00Z   the last commit at or before that time
  "10m ago"              the same, counted back from now

A tick after the head, or anything before the first commit, is an error. Ranges
include both ends.`,
	}
}

func selectionsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "selections",
		Short: "How to name a part of a world: SEL",
		Long: `A selection, SEL, names a part of a world. Its flags apply in this order, and
those that take a name can be repeated.

  --entity ID        start from these entities (default: all)
  --prefix TEXT      and from those whose ids start so
  --descendants      add their descendants, through the component ChildOf
  --with-refs        add what they refer to, and so on, by the schema's refs
  --with COMPONENT   keep those that have this component
  --where JQ         keep those for which this is true: '.Health.hp < 10'
  --only COMPONENT   keep only these components
  --without COMPONENT
                     leave these components out
  --resource NAME    keep this resource

Choosing entities leaves out the resources that are not named, and --resource on
its own leaves out the entities. For diff and restore an entity may match at
either end; for export and play, at any tick.`,
	}
}
