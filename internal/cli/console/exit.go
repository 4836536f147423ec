// Package console owns what all subcommands share: output, questions and exit codes.
package console

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/secret"
)

// Code is an exit code. Scripts depend on them, so they never change.
type Code int

// The exit codes besides 0.
const (
	Failed Code = 1
	// Usage is a mistake in the command line.
	Usage Code = 2
	// Found means that a check ran, and found a problem.
	Found Code = 3
	// NotFound is an event, a subscription, a message or a file that is not there.
	NotFound Code = 4
	// Unavailable is a store or a broker that cannot be reached.
	Unavailable Code = 5
	// Declined is destructive work that was not agreed to.
	Declined    Code = 6
	Interrupted Code = 130
)

type coded struct {
	error
	code Code
}

func (e coded) Unwrap() error { return e.error }

// Errorf returns an error that ends the command with the code.
func (c Code) Errorf(format string, args ...any) error { return coded{fmt.Errorf(format, args...), c} }

// Execute runs a command, reports its error and returns the exit code.
func Execute(ctx context.Context, root *cobra.Command, args []string) int {
	root.SetArgs(args)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.PersistentFlags().Bool(jsonFlag, false, "print JSON, one value a line")
	ran := false
	watch(root, &ran)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code, text := codeOf(ctx, err, ran), secret.NewMask().URLs(err.Error())
	// Parsing ends at the first mistake, which may come before the flag.
	if IsJSON(command) || !ran && slices.Contains(args, "--"+jsonFlag) {
		_ = writeJSON(command.ErrOrStderr(), struct { // there is nowhere else to report to
			Error string `json:"error"`
			Code  Code   `json:"code"`
		}{text, code})
	} else if command.PrintErrln("millrace:", Block(text)); code == Usage {
		command.PrintErrf("Run '%s --help' for its usage.\n", command.CommandPath())
	}
	return int(code)
}

// watch tells cobra's errors, which come before a command runs, from the command's own.
// It also makes a group refuse an unknown subcommand, for which cobra prints help and succeeds.
func watch(command *cobra.Command, ran *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			*ran = true
			return run(command, args)
		}
	} else if command.HasParent() && command.Run == nil {
		command.RunE = unknownSubcommand
	}
	for _, sub := range command.Commands() {
		watch(sub, ran)
	}
}

func unknownSubcommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		return group.Help()
	}
	group.SuggestionsMinimumDistance = 2
	if near := group.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %q?", args[0], near[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

func codeOf(ctx context.Context, err error, ran bool) Code {
	switch chosen, ok := errors.AsType[coded](err); {
	case ctx.Err() != nil:
		return Interrupted
	case ok:
		return chosen.code
	case !ran:
		return Usage
	case errors.Is(err, framework.ErrNotFound):
		return NotFound
	case errors.Is(err, framework.ErrUnavailable):
		return Unavailable
	default:
		return Failed
	}
}
