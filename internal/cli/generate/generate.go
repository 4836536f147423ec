// Package generate owns the commands that write code.
//
// A generator lays its files over a [project.Project], which the next step reads as if they
// were on disk. Nothing is written until the last step has succeeded.
package generate

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/change"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
)

// Commands returns the package's subcommands of millrace.
func Commands() []*cobra.Command {
	command := &cobra.Command{
		Use:   "new",
		Short: "Generate an app or a part of one, with its test",
		Long: `Generate an app or a part of one, with its test, and wire it in.

A generator overwrites no file, and writes nothing unless it can write all.`,
		Example: `  millrace new app shop
  millrace new aggregate invoice
  millrace new module reminders --on invoice.opened --dry-run`,
	}
	command.PersistentFlags().Bool("dry-run", false, "print the change as a unified diff, and write nothing")
	command.AddCommand(appCommand(), moduleCommand(), handlerCommand(), eventCommand(), aggregateCommand(), projectionCommand())
	return []*cobra.Command{command}
}

// generator makes a command run generate on the app, and write the result.
func generator(command *cobra.Command, generate func(p *project.Project, args []string) error) *cobra.Command {
	command.Flags().String("app", ".", "the folder of the app's main package, or one below it")
	command.ValidArgsFunction = cobra.NoFileCompletions
	command.RunE = func(command *cobra.Command, args []string) error {
		p, err := open(command)
		if err != nil {
			return err
		}
		if err := generate(p, args); err != nil {
			return err
		}
		return write(command, &p.Changes, "")
	}
	return command
}

func open(command *cobra.Command) (*project.Project, error) {
	return project.Open(command.Context(), command.Flag("app").Value.String())
}

// oneArgument is for a command whose only argument is what.
func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("want one argument, %s, and got %d", what, len(args))
		}
		return nil
	}
}

type report struct {
	DryRun bool         `json:"dry_run"`
	Files  []fileReport `json:"files"`
}

type fileReport struct {
	Path   string `json:"path"`
	Action string `json:"action"`
	Diff   string `json:"diff,omitempty"`
}

// write applies changes, or shows them under --dry-run. advice follows the list of files.
func write(command *cobra.Command, changes *change.Set, advice string) error {
	here, err := workingDir()
	if err != nil {
		return err
	}
	result := report{DryRun: command.Flag("dry-run").Value.String() == "true"}
	// git apply takes no path with .. in it.
	top := here
	for _, file := range changes.Files() {
		for !project.Within(file.Path, top) && top != filepath.Dir(top) {
			top = filepath.Dir(top)
		}
	}
	for _, file := range changes.Files() {
		line := fileReport{Path: relative(here, file.Path), Action: "edit"}
		if file.New {
			line.Action = "create"
		}
		if result.DryRun {
			line.Diff = file.Diff(relative(top, file.Path))
		}
		result.Files = append(result.Files, line)
	}
	if !result.DryRun {
		if err := command.Context().Err(); err != nil {
			return err
		}
		if err := changes.Apply(); err != nil {
			return err
		}
	}
	return console.Print(command, result, func(out io.Writer) {
		for _, file := range result.Files {
			fmt.Fprint(out, cmp.Or(file.Diff, fmt.Sprintf("%-6s  %s\n", file.Action, file.Path)))
		}
		if !result.DryRun {
			fmt.Fprint(out, advice)
		}
	})
}

func relative(dir, path string) string {
	short, _ := filepath.Rel(dir, path) // empty if it is on another drive
	return cmp.Or(short, path)
}

// workingDir has no links in it, like the paths of a project.
func workingDir() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}
