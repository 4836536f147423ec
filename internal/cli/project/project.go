// Package project owns what the generators know of a user's app: its packages, events,
// topics and modules. It reads source and builds nothing, so the app need not compile.
package project

import (
	"context"
	"fmt"
	"go/token"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/tools/go/packages"

	"github.com/millrace/millrace/internal/cli/change"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/target"
)

// The import paths that generated code is built on.
const (
	Millrace  = "github.com/millrace/millrace"
	Framework = Millrace + "/framework"
	Fx        = "go.uber.org/fx"
)

// Project is an app as it will be once its Changes are applied.
type Project struct {
	// App is the folder of the main package, and Home the one that has the modules.
	App, Home string
	// GoModule is the path in go.mod.
	GoModule string
	Changes  change.Set

	root      string
	positions *token.FileSet
	// listed has every package of the app and all that they import, and loaded those that were needed.
	listed map[string]*packages.Package
	loaded map[string]*Package
}

// Open reads the app that [target.Find] reaches from dir.
func Open(ctx context.Context, dir string) (*Project, error) {
	p := &Project{positions: token.NewFileSet(), listed: map[string]*packages.Package{}, loaded: map[string]*Package{}}
	if err := p.locate(dir); err != nil {
		return nil, err
	}
	roots, err := packages.Load(&packages.Config{
		Context: ctx, Dir: p.Home, BuildFlags: []string{"-buildvcs=false"},
		Mode: packages.NeedName | packages.NeedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
	}, "./...")
	if err != nil {
		return nil, fmt.Errorf("list the app's packages: %w", err)
	}
	for listed := range packages.Postorder(roots) {
		p.listed[listed.PkgPath] = listed
	}
	if p.listed[p.ImportPath(p.App)] == nil {
		return nil, fmt.Errorf("go list finds no package in %s; run go build there to see why", p.App)
	}
	return p, nil
}

func (p *Project) locate(start string) (err error) {
	if p.App, err = target.Find(start); err != nil {
		return err
	}
	for p.Home, p.root = p.App, p.App; ; p.root = filepath.Dir(p.root) {
		if text, err := os.ReadFile(filepath.Join(p.root, "go.mod")); err == nil {
			p.GoModule = modfile.ModulePath(text)
			break
		}
		if p.root == filepath.Dir(p.root) {
			return console.NotFound.Errorf("%s is in no Go module; run go mod init there", p.App)
		}
	}
	if parent := filepath.Dir(p.App); filepath.Base(parent) == "cmd" && Within(parent, p.root) {
		p.Home = filepath.Dir(parent)
	}
	return nil
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// ImportPath returns that of a folder in the Go module.
func (p *Project) ImportPath(dir string) string {
	return p.GoModule + filepath.ToSlash(strings.TrimPrefix(dir, strings.TrimSuffix(p.root, string(filepath.Separator))))
}

// Create adds a new file. A Go file becomes part of its package.
func (p *Project) Create(path, text string) error {
	dir := filepath.Dir(path)
	importPath := p.ImportPath(dir)
	delete(p.loaded, importPath)
	if p.listed[importPath] == nil && strings.HasSuffix(path, ".go") {
		p.listed[importPath] = &packages.Package{PkgPath: importPath, Dir: dir, Module: &packages.Module{Path: p.GoModule}}
	}
	return p.Changes.Create(path, text)
}

// Visible reports whether Go's rule on internal folders lets one package import another.
func Visible(from, to string) bool {
	internal := strings.LastIndex(to+"/", "/internal/")
	return internal < 0 || strings.HasPrefix(from+"/", to[:internal+1])
}

// CanImport returns why the package from cannot use the package to, or nil.
func (p *Project) CanImport(from string, to *Package) error {
	switch {
	case from == to.Path:
		return nil
	case to.Types.Name() == "main":
		return fmt.Errorf("%s is a main package, which cannot be imported", to.Path)
	case !Visible(from, to.Path):
		return fmt.Errorf("%s is an internal package", to.Path)
	}
	for imported := range packages.Postorder([]*packages.Package{p.listed[to.Path]}) {
		if imported.PkgPath == from {
			return fmt.Errorf("%s imports %s, so that would be a cycle", to.Path, from)
		}
	}
	return nil
}
