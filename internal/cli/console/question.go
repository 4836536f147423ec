package console

import (
	"bufio"
	"os"
	"strings"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
)

const yesFlag = "yes"

// Asks gives a command that calls [Confirm] its --yes.
func Asks(command *cobra.Command) { command.Flags().BoolP(yesFlag, "y", false, "do not ask first") }

// Agreed reports whether the command was given --yes.
func Agreed(command *cobra.Command) bool {
	yes, _ := command.Flags().GetBool(yesFlag) // false if it is not defined
	return yes
}

// Interactive reports whether standard input is a terminal.
func Interactive(command *cobra.Command) bool {
	in, ok := command.InOrStdin().(*os.File)
	return ok && (isatty.IsTerminal(in.Fd()) || isatty.IsCygwinTerminal(in.Fd()))
}

// Confirm returns nil if --yes or a person at a terminal agrees to a consequence, which
// is a whole sentence.
func Confirm(command *cobra.Command, consequence string) error {
	if Agreed(command) {
		return nil
	}
	if !Interactive(command) {
		return Declined.Errorf("%s There is no terminal to ask at; add --yes to go on", consequence)
	}
	command.PrintErrf("%s Go on? [y/N] ", Line(consequence))
	// A read of the terminal cannot be cancelled, so after a signal it ends with the process.
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(command.InOrStdin()).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-command.Context().Done():
	}
	return Declined.Errorf("nothing was changed")
}
