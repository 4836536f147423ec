package console

import (
	"bufio"
	"io"
	"strings"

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
	line, _ := read(command, func(in io.Reader) ([]byte, error) { return bufio.NewReader(in).ReadBytes('\n') }) // no answer is no
	if answer := strings.ToLower(strings.TrimSpace(string(line))); answer == "y" || answer == "yes" {
		return nil
	}
	return Declined.Errorf("nothing was changed")
}
