package generate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"golang.org/x/mod/modfile"

	"github.com/millrace/millrace/internal/cli/change"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
)

// goTool has settings of the go command.
type goTool struct{ GOROOT, GOMODCACHE string }

func askGo(ctx context.Context) (tool goTool, err error) {
	var problem bytes.Buffer
	command := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOMODCACHE")
	command.Stderr = &problem
	output, err := command.Output()
	if err != nil {
		return tool, fmt.Errorf("an app needs Go, and go env failed: %w %s", err, bytes.TrimSpace(problem.Bytes()))
	}
	return tool, json.Unmarshal(output, &tool)
}

// findFramework returns the absolute path of the chosen source, or else of that which the
// command was built from.
func findFramework(chosen string, tool goTool) (string, error) {
	if chosen != "" {
		if _, err := frameworkGoMod(chosen); err != nil {
			return "", console.NotFound.Errorf("--framework: %w", err)
		}
		return filepath.Abs(chosen)
	}
	var places []string
	if executable, err := os.Executable(); err == nil { // in an archive from make dist
		if executable, err = filepath.EvalSymlinks(executable); err == nil {
			places = append(places, filepath.Join(filepath.Dir(executable), "source"))
		}
	}
	if _, file, _, _ := runtime.Caller(0); filepath.IsAbs(file) { // built without -trimpath
		places = append(places, filepath.Join(file, "..", "..", "..", ".."))
	}
	if build, ok := debug.ReadBuildInfo(); ok { // installed at a version
		places = append(places, filepath.Join(tool.GOMODCACHE, project.Millrace+"@"+build.Main.Version))
	}
	for _, place := range places {
		if _, err := frameworkGoMod(place); err == nil {
			return place, nil
		}
	}
	return "", console.NotFound.Errorf("the source that this command was built from is not where it was; name a clone of Millrace with --framework")
}

func frameworkGoMod(dir string) (*modfile.File, error) {
	file := filepath.Join(dir, "go.mod")
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s is not Millrace's source: %w", dir, err)
	}
	parsed, err := modfile.Parse(file, text, nil)
	if err == nil && (parsed.Module == nil || parsed.Go == nil || parsed.Module.Mod.Path != project.Millrace) {
		err = fmt.Errorf("%s is not Millrace's source: its go.mod is not that of %s", dir, project.Millrace)
	}
	return parsed, err
}

// addGoMod gives an app all of the framework's requirements and checksums. So it needs
// no network here, and no go get for any plugin that it takes up later.
func addGoMod(changes *change.Set, dir, modulePath, frameworkDir string) error {
	theirs, err := frameworkGoMod(frameworkDir)
	if err != nil {
		return err
	}
	sums, err := os.ReadFile(filepath.Join(frameworkDir, "go.sum"))
	if err != nil {
		return err
	}
	millrace := &modfile.Require{}
	millrace.Mod.Path, millrace.Mod.Version = project.Millrace, "v0.0.0"
	requires := []*modfile.Require{millrace}
	for _, require := range theirs.Require {
		requires = append(requires, &modfile.Require{Mod: require.Mod, Indirect: require.Mod.Path != project.Fx})
	}
	ours := &modfile.File{}
	if err := errors.Join(ours.AddModuleStmt(modulePath), ours.AddGoStmt(theirs.Go.Version), ours.AddReplace(project.Millrace, "", frameworkDir, "")); err != nil {
		return err
	}
	ours.SetRequireSeparateIndirect(requires)
	ours.Cleanup()
	return errors.Join(
		changes.Create(filepath.Join(dir, "go.mod"), string(modfile.Format(ours.Syntax))),
		changes.Create(filepath.Join(dir, "go.sum"), string(sums)),
	)
}
