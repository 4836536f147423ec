// Package contracts owns the commands that export and check an app's contracts.
package contracts

import "github.com/spf13/cobra"

// Commands returns the package's subcommands of millrace.
func Commands() []*cobra.Command { return []*cobra.Command{exportCommand(), checkCommand()} }
