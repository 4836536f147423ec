package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/mod/module"

	"github.com/millrace/millrace/internal/cli/change"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

// starter is the module that a new app has.
const starter = "greetings"

func appCommand() *cobra.Command {
	var frameworkDir, modulePath string
	command := &cobra.Command{
		Use:   "app NAME",
		Short: "Make a service that runs at once, in the new folder NAME",
		Long: `Make a traced and tested service with one small module, in the new folder NAME. It runs alone
on SQLite, or on PostgreSQL and RabbitMQ if DATABASE_URL and AMQP_URL say so.`,
		Example: `  millrace new app shop
  millrace new app shop --module example.com/acme/shop --framework ../millrace`,
		Args:              oneArgument("the app's name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			changes, err := newApp(command.Context(), args[0], cmp.Or(modulePath, args[0]), frameworkDir)
			if err != nil {
				return err
			}
			return write(command, changes, "\nRun it:\n  cd "+args[0]+"\n  go run .\n")
		},
	}
	command.Flags().StringVar(&frameworkDir, "framework", "", "the `folder` of Millrace's source (default: that which this command was built from)")
	command.Flags().StringVar(&modulePath, "module", "", "the `path` in go.mod (default: NAME)")
	return command
}

func newApp(ctx context.Context, name, modulePath, frameworkDir string) (*change.Set, error) {
	if _, err := parseName("an app", name); err != nil {
		return nil, err
	}
	tool, err := askGo(ctx)
	if err != nil {
		return nil, err
	}
	if err := checkModulePath(modulePath, tool); err != nil {
		return nil, err
	}
	here, err := workingDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(here, name)
	if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s exists already, and is no empty folder; pick another name", dir)
	}
	if frameworkDir, err = findFramework(frameworkDir, tool); err != nil {
		return nil, err
	}
	changes := &change.Set{}
	if err := addGoMod(changes, dir, modulePath, frameworkDir); err != nil {
		return nil, err
	}
	data := fields{"Name": name, "Module": modulePath, "Millrace": project.Millrace, "Executable": path.Base(modulePath)}
	const root = "templates/app/"
	return changes, fs.WalkDir(templates, path.Clean(root), func(template string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := strings.TrimSuffix(strings.TrimPrefix(template, root), ".tmpl")
		c := code{source.NewImports(modulePath, "", nil, func(string) bool { return false })}
		text, err := c.render("app/"+file, data)
		if err != nil {
			return err
		}
		return changes.Create(filepath.Join(dir, strings.Replace(file, "gitignore", ".gitignore", 1)), text)
	})
}

func checkModulePath(modulePath string, tool goTool) error {
	first, _, _ := strings.Cut(modulePath, "/")
	_, missing := os.Stat(filepath.Join(tool.GOROOT, "src", first))
	var reason string
	switch err := module.CheckImportPath(modulePath); {
	case err != nil:
		reason = errors.Unwrap(err).Error()
	case missing == nil:
		reason = "the standard library has " + first
	case slices.Contains([]string{"all", "std", "tool", "work", "main", "toolchain", "C"}, modulePath):
		reason = "it has a special meaning to the go command"
	case strings.HasPrefix(modulePath+"/", project.Millrace+"/"):
		reason = "it lies within the framework's"
	case path.Base(modulePath) == starter:
		reason = "go build would give the executable the name of the first module's folder"
	default:
		return nil
	}
	return console.Usage.Errorf("%q cannot be the path of a Go module: %s; give another with --module, such as example.com/app", modulePath, reason)
}
