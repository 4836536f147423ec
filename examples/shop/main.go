// Command shop is Millrace's example: business modules that share nothing but
// events, and run in one process or in one each. docs/shop.md is its manual.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

// The millrace command learns the shop's topology by running it with these arguments.
//
//millrace:run serve
func main() {
	root := &cobra.Command{
		Use:               "shop",
		Short:             "An example shop built on Millrace",
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(serveCommand(), demoCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "shop:", err)
		os.Exit(1)
	}
}
