// Package cli owns the tree of the millrace command, and its exit.
package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/contracts"
	"github.com/millrace/millrace/internal/cli/generate"
	"github.com/millrace/millrace/internal/cli/operate"
)

// Main runs the process's command line, and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process
	return console.Execute(ctx, Root(), os.Args[1:])
}

// Root returns the whole command.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "millrace",
		Short: "Generate, describe and operate Millrace apps",
		Example: `  millrace new app shop
  millrace new module loyalty --on order.paid
  millrace poison list orders.loyalty`,
	}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{{"Write code:", generate.Commands()}, {"Share contracts:", contracts.Commands()}, {"Operate:", operate.Commands()}} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	return root
}
