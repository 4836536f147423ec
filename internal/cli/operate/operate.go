// Package operate owns the commands that inspect and mend a running system.
package operate

import "github.com/spf13/cobra"

// Commands returns the package's subcommands of millrace.
func Commands() []*cobra.Command { return nil }
