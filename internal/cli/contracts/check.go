package contracts

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/compat"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/target"
)

const defaultContract = "asyncapi.yaml"

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Fail if an event has changed in a way that breaks a contract",
		Long: `Compare the app with an AsyncAPI file, ` + defaultContract + ` by default, and exit with 3 if they
are incompatible.

A file whose title is the app's name is its own contract: existing consumers must be able to read
new events, and the app must be able to read stored ones. Any other file is another team's: the
app must be able to read what they send, and send what they read.`,
		Example: `  millrace check
  millrace check contracts/billing.yaml --strict`,
		Args: cobra.MaximumNArgs(1),
	}
	app := target.Flags(command)
	strict := command.Flags().Bool("strict", false, "fail on warnings too")
	command.RunE = func(command *cobra.Command, args []string) error {
		file := append(args, defaultContract)[0]
		saved, err := asyncapi.Read(file)
		if errors.Is(err, fs.ErrNotExist) {
			return console.NotFound.Errorf("there is no contract %s; save one with 'millrace asyncapi -o %[1]s'", file)
		} else if err != nil {
			return err
		}
		document, err := export(command.Context(), app, defaultVersion)
		if err != nil {
			return err
		}
		today, err := document.Contract()
		if err != nil {
			return err
		}
		report, err := compat.Compare(saved, today)
		if err != nil {
			return err
		}
		if err := console.Print(command, report, func(out io.Writer) { printReport(out, report, file) }); err != nil {
			return err
		}
		if !report.Own && report.Compared == 0 && report.Count(compat.Breaking) == 0 {
			return console.NotFound.Errorf("nothing to compare: %s describes %q, and the app %q uses none of its events", file, saved.Title, today.Title)
		}
		if report.Count(compat.Breaking) > 0 || *strict && len(report.Findings) > 0 {
			return console.Found.Errorf("the app does not keep to %s", file)
		}
		return nil
	}
	return command
}

func printReport(out io.Writer, report *compat.Report, file string) {
	for _, f := range report.Findings {
		place := slices.DeleteFunc([]string{f.Topic, f.Event, f.Field}, func(part string) bool { return part == "" })
		fmt.Fprintf(out, "%s: %s: %s\n  %s\n", f.Severity, strings.Join(place, " > "), f.Change, f.Effect)
	}
	whose := "another app's"
	if report.Own {
		whose = "the app's own"
	}
	fmt.Fprintf(out, "%s is %s contract. Messages compared: %d, breaking changes: %d, warnings: %d.\n",
		file, whose, report.Compared, report.Count(compat.Breaking), report.Count(compat.Warning))
}
