// Package generate owns the commands that write code.
package generate

import "github.com/spf13/cobra"

// Commands returns the package's subcommands of millrace.
func Commands() []*cobra.Command { return nil }
