package console

import (
	"io"
	"os"

	"github.com/mattn/go-isatty"
	"github.com/spf13/cobra"
)

// Interactive reports whether standard input is a terminal.
func Interactive(command *cobra.Command) bool {
	in, ok := command.InOrStdin().(*os.File)
	return ok && (isatty.IsTerminal(in.Fd()) || isatty.IsCygwinTerminal(in.Fd()))
}

// Input returns all of standard input, unless the command is interrupted first.
func Input(command *cobra.Command) ([]byte, error) { return read(command, io.ReadAll) }

// read returns when the command is interrupted. The read itself cannot be cancelled, and so
// ends with the process.
func read(command *cobra.Command, take func(io.Reader) ([]byte, error)) ([]byte, error) {
	var input []byte
	done := make(chan error, 1)
	go func() {
		var err error
		input, err = take(command.InOrStdin())
		done <- err
	}()
	select {
	case err := <-done:
		return input, err
	case <-command.Context().Done():
		return nil, command.Context().Err()
	}
}
