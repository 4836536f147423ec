package contracts

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/target"
)

const defaultVersion = "1.0.0"

func exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "asyncapi",
		Short: "Export an app's topics, subscriptions and schemas as AsyncAPI 3",
		Long: `Export an app's topics, subscriptions, procedures and JSON Schemas as AsyncAPI 3, with AMQP
bindings. The app is built and asked; neither its store nor its broker has to run.

The document is YAML, or JSON under --json and in a file whose name ends in .json.`,
		Example: `  millrace asyncapi -o asyncapi.yaml
  millrace asyncapi --app ./cmd/shop --json`,
		Args: cobra.NoArgs,
	}
	app := target.Flags(command)
	file := command.Flags().StringP("output", "o", "", "write to this file, in place of standard output")
	version := command.Flags().String("api-version", defaultVersion, "the document's info.version")
	command.RunE = func(command *cobra.Command, _ []string) error {
		document, err := export(command.Context(), app, *version)
		if err != nil {
			return err
		}
		text, err := encode(document, *file)
		if err != nil {
			return err
		}
		if *file == "" {
			return console.Print(command, document, func(out io.Writer) { fmt.Fprintf(out, "%s", text) })
		}
		if err := os.WriteFile(*file, text, 0o644); err != nil {
			return err
		}
		return console.Print(command, map[string]string{"file": *file}, func(out io.Writer) { fmt.Fprintln(out, "Wrote", *file) })
	}
	return command
}

func export(ctx context.Context, app *target.App, version string) (*asyncapi.Document, error) {
	described, err := app.Describe(ctx)
	if err != nil {
		return nil, err
	}
	return asyncapi.Export(described, version)
}

func encode(document *asyncapi.Document, file string) ([]byte, error) {
	if !asyncapi.IsJSON(file) {
		return document.YAML()
	}
	text, err := json.MarshalIndent(document, "", "  ")
	return append(text, '\n'), err
}
