// Package operate owns the commands that inspect and mend a running system. They act
// through [framework.Operator], as the dashboard does.
package operate

import "github.com/spf13/cobra"

// Commands returns the package's subcommands of millrace.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		topologyCommand(), publishCommand(), tailCommand(), eventsCommand(), poisonCommand(),
		subscriptionsCommand(), replayCommand(), dashboardCommand(), doctorCommand(),
	}
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{Use: name, Short: short}
	for _, command := range commands {
		if parent.AddCommand(command); parent.Example != "" {
			parent.Example += "\n"
		}
		parent.Example += command.Example
	}
	return parent
}
