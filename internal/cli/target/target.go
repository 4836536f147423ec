// Package target owns the asking of a user's app for its catalog. Only the program knows
// all that it wires, so it is built and run, and framework.Run answers in place of starting.
package target

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/console"
)

// directive, in a comment of the main package, has the arguments that make the program
// call framework.Run.
const directive = "//millrace:run "

// answerWithin ends a program that serves without ever calling framework.Run.
const answerWithin = 30 * time.Second

// App is the program that a command is about.
type App struct {
	// Path is a folder from which [Find] reaches its main package, or its executable.
	Path string
	// Args take the place of those in the directive.
	Args []string
}

// Flags gives a command --app and --app-arg.
func Flags(command *cobra.Command) *App {
	app := &App{}
	command.Flags().StringVar(&app.Path, "app", ".", "the folder of the app's main package, or its executable")
	command.Flags().StringArrayVar(&app.Args, "app-arg", nil, "an argument that the app needs in order to run; repeatable")
	return app
}

// Describe returns what the app declares. It reaches neither its store nor its broker.
func (a App) Describe(ctx context.Context) (catalog.App, error) { return a.ask(ctx, false) }

// Apply is [App.Describe] once the app has migrated its store and declared its topology.
func (a App) Apply(ctx context.Context) (catalog.App, error) { return a.ask(ctx, true) }

func (a App) ask(ctx context.Context, apply bool) (described catalog.App, err error) {
	scratch, err := os.MkdirTemp("", "millrace-")
	if err != nil {
		return described, err
	}
	defer os.RemoveAll(scratch)
	program, args, dir, err := a.program(ctx, scratch)
	if err != nil {
		return described, err
	}

	file := filepath.Join(scratch, "catalog.json")
	env := append(environment(), catalog.EnvFile+"="+file, catalog.EnvApply+"=")
	if apply { // whose migrations take what time they need
		env = append(env, catalog.EnvApply+"=1")
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, answerWithin)
		defer cancel()
	}
	run := exec.CommandContext(ctx, program, args...)
	run.Dir, run.Env, run.WaitDelay = dir, env, time.Second
	output, err := run.CombinedOutput()
	text, unanswered := os.ReadFile(file)
	switch {
	case errors.Is(ctx.Err(), context.Canceled):
		return described, ctx.Err()
	case string(text) == catalog.Outage:
		return described, console.Unavailable.Errorf("the app cannot reach its store or broker:\n%s", bytes.TrimSpace(output))
	case err != nil && ctx.Err() == nil:
		return described, fmt.Errorf("the app failed (%w):\n%s", err, bytes.TrimSpace(output))
	case unanswered != nil:
		return described, errors.New("the app did not call framework.Run; if it needs arguments for that, pass --app-arg, " +
			"or write them in a comment of its main package, as in " + directive + "serve")
	}
	return described, json.Unmarshal(text, &described)
}

// environment names a SQLite file by its whole path, since the app may run in another folder.
func environment() []string {
	if location := os.Getenv("DATABASE_URL"); location != "" && !strings.ContainsAny(location, ":=") {
		if path, err := filepath.Abs(location); err == nil {
			return append(os.Environ(), "DATABASE_URL="+path)
		}
	}
	return os.Environ()
}

// program returns what to run and where. It builds a main package into scratch.
func (a App) program(ctx context.Context, scratch string) (program string, args []string, dir string, err error) {
	info, err := os.Stat(a.Path)
	if err != nil {
		return "", nil, "", console.NotFound.Errorf("--app: %w", err)
	}
	if !info.IsDir() {
		program, err = filepath.Abs(a.Path)
		return program, a.Args, "", err
	}
	if dir, err = Find(a.Path); err != nil {
		return "", nil, "", err
	}
	args, _ = mainPackage(dir)
	if a.Args != nil {
		args = a.Args
	}
	program = filepath.Join(scratch, "app.exe")
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", program, ".")
	build.Dir = dir
	if output, err := build.CombinedOutput(); err != nil {
		return "", nil, "", fmt.Errorf("build the app (%w):\n%s", err, bytes.TrimSpace(output))
	}
	return program, args, dir, nil
}
