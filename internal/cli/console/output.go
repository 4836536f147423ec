package console

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

const jsonFlag = "json"

// IsJSON reports whether the command was given --json.
func IsJSON(command *cobra.Command) bool {
	chosen, _ := command.Root().PersistentFlags().GetBool(jsonFlag) // false if it is not defined
	return chosen
}

// Print writes a result to standard output: value as a line of JSON under --json, and
// otherwise what text writes.
func Print[T any](command *cobra.Command, value T, text func(io.Writer)) error {
	if IsJSON(command) {
		return writeJSON(command.OutOrStdout(), value)
	}
	text(command.OutOrStdout())
	return nil
}

func writeJSON[T any](out io.Writer, value T) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := io.WriteString(out, escapeJSON(line.String()))
	return err
}
