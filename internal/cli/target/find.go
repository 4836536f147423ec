package target

import (
	"go/build"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"

	"github.com/millrace/millrace/internal/cli/console"
)

// Find returns the folder of the main package in start or nearest above it. At the top of
// the Go module it takes the only one under cmd. The path is absolute, and has no links.
func Find(start string) (string, error) {
	dir, err := filepath.Abs(start)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", console.NotFound.Errorf("--app: %w", err)
	}
	for ; ; dir = filepath.Dir(dir) {
		if _, found := mainPackage(dir); found {
			return dir, nil
		}
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return onlyCommand(filepath.Join(dir, "cmd"), start)
		}
		if dir == filepath.Dir(dir) {
			return "", errNoApp(start)
		}
	}
}

func onlyCommand(cmd, start string) (string, error) {
	var mains []string
	entries, _ := os.ReadDir(cmd) // most apps have no such folder
	for _, entry := range entries {
		dir := filepath.Join(cmd, entry.Name())
		if _, found := mainPackage(dir); found {
			mains = append(mains, dir)
		}
	}
	switch len(mains) {
	case 0:
		return "", errNoApp(start)
	case 1:
		return mains[0], nil
	}
	return "", console.Usage.Errorf("there are several main packages; pick one with --app: %s", strings.Join(mains, ", "))
}

func errNoApp(start string) error {
	return console.NotFound.Errorf("there is no app here: no main package in %s or above it; "+
		"run this in the app's folder, name that with --app, or begin with millrace new app", start)
}

// mainPackage reports whether a folder has a main package, and returns the arguments in its directive.
func mainPackage(dir string) (args []string, found bool) {
	entries, _ := os.ReadDir(dir) // a folder that cannot be read has none
	for _, entry := range entries {
		name := entry.Name()
		if built, _ := build.Default.MatchFile(dir, name); !built || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			continue
		}
		// The build reports a syntax error.
		file, _ := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, name), nil, parser.ParseComments|parser.SkipObjectResolution)
		if file == nil || file.Name.Name != "main" {
			continue
		}
		found = true
		for _, group := range file.Comments {
			for _, comment := range group.List {
				if rest, ok := strings.CutPrefix(comment.Text, directive); ok {
					args = strings.Fields(rest)
				}
			}
		}
	}
	return args, found
}
