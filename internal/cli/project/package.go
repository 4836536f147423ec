package project

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"iter"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/go/packages"
)

// Package is parsed and type-checked. Of its imports only those that can have a part in
// an event are read. The others count as empty, and the errors from that are ignored.
type Package struct {
	Path, Dir string
	Files     []*ast.File
	Types     *types.Package
	Info      *types.Info
	project   *Project
}

// contractText is in every file that declares an event or a topic.
var contractText = regexp.MustCompile(`EventType\(\)|\b(Fanout|Direct|Wildcard|WorkQueue)\(`)

// Package returns the package in a folder of the Go module, or nil if there is none.
func (p *Project) Package(dir string) (*Package, error) {
	listed := p.listed[p.ImportPath(dir)]
	if listed == nil {
		return nil, nil
	}
	return p.load(listed)
}

// packages returns those of the app, and those that it imports which use the framework.
func (p *Project) packages() ([]*Package, error) {
	var all []*Package
	for _, importPath := range slices.Sorted(maps.Keys(p.listed)) {
		if listed := p.listed[importPath]; p.isUsers(listed) {
			loaded, err := p.load(listed)
			if err != nil {
				return nil, err
			}
			all = append(all, loaded)
		}
	}
	return all, nil
}

// isUsers reports whether a package is the app's own, or one built on the framework.
func (p *Project) isUsers(listed *packages.Package) bool {
	switch {
	case listed.Module == nil:
		return false
	case listed.Module.Path == Millrace && !strings.HasPrefix(listed.PkgPath, Millrace+"/examples/"):
		return p.GoModule == Millrace && Within(listed.Dir, p.Home)
	}
	return listed.Module.Path == p.GoModule || listed.Imports[Framework] != nil
}

func (p *Project) hasContract(listed *packages.Package) bool {
	return slices.ContainsFunc(p.goFiles(listed), func(file string) bool {
		text, _ := p.Changes.Read(file) // loading reports a file that cannot be read
		return contractText.MatchString(text)
	})
}

// matters reports whether an import can have an event, a topic, or a constant or a field of one.
func (p *Project) matters(imported, by *packages.Package) bool {
	switch {
	case p.isUsers(imported):
		return true
	case imported.PkgPath == "time":
		return p.hasContract(by)
	case imported.Module == nil || by.Module == nil || imported.Module.Path == Millrace:
		return false
	}
	return p.hasContract(by) && (imported.Module.Path == by.Module.Path || p.hasContract(imported))
}

func (p *Project) goFiles(listed *packages.Package) []string {
	return slices.DeleteFunc(slices.Concat(listed.GoFiles, p.Changes.Created(listed.Dir)), func(file string) bool {
		return !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go")
	})
}

func (p *Project) parse(file string) (*ast.File, error) {
	text, err := p.Changes.Read(file)
	if err != nil {
		return nil, err
	}
	syntax, err := parser.ParseFile(p.positions, file, text, parser.ParseComments|parser.SkipObjectResolution)
	if err != nil {
		return nil, fmt.Errorf("mend this syntax error first: %w", err)
	}
	return syntax, nil
}

type importerFunc func(string) (*types.Package, error)

func (f importerFunc) Import(importPath string) (*types.Package, error) { return f(importPath) }

func (p *Project) load(listed *packages.Package) (*Package, error) {
	if loaded := p.loaded[listed.PkgPath]; loaded != nil {
		return loaded, nil
	}
	loaded := &Package{Path: listed.PkgPath, Dir: listed.Dir, project: p, Info: &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{},
		Defs: map[*ast.Ident]types.Object{}, Implicits: map[ast.Node]types.Object{},
	}}
	for _, file := range p.goFiles(listed) {
		syntax, err := p.parse(file)
		if err != nil {
			return nil, err
		}
		loaded.Files = append(loaded.Files, syntax)
	}
	p.loaded[listed.PkgPath] = loaded // with no Types yet, which ends a cycle of imports

	var failure error
	config := types.Config{
		IgnoreFuncBodies: listed.Module == nil, FakeImportC: true, Error: func(error) {},
		Importer: importerFunc(func(importPath string) (*types.Package, error) {
			empty := types.NewPackage(importPath, path.Base(importPath))
			empty.MarkComplete()
			imported := p.listed[importPath]
			if imported == nil {
				return empty, nil
			}
			if p.matters(imported, listed) {
				if read, err := p.load(imported); err != nil {
					failure = err
				} else if read.Types != nil {
					return read.Types, nil
				}
			}
			if imported.Name != "" {
				empty.SetName(imported.Name)
			}
			return empty, nil
		}),
	}
	loaded.Types, _ = config.Check(listed.PkgPath, p.positions, loaded.Files, loaded.Info)
	return loaded, failure
}

// Object returns what a name refers to, with or without a qualifier, or nil.
func (p *Package) Object(expr ast.Expr) types.Object {
	switch expr := ast.Unparen(expr).(type) {
	case *ast.Ident:
		return p.Info.Uses[expr]
	case *ast.SelectorExpr:
		return p.Info.Uses[expr.Sel]
	}
	return nil
}

// origin is [Package.Object], but follows a variable of the package that is set from another name.
func (p *Package) origin(expr ast.Expr) types.Object {
	object := p.Object(expr)
	for variable, value := range p.variables() {
		if other := p.Object(value); other != nil && isNamed(object, p.Path, variable) {
			return other
		}
	}
	return object
}

// Qualified returns the import path and the name in an expression such as fx.Module.
// The framework and fx count as empty, so a name that nothing declares is from a dot import of one.
func (p *Package) Qualified(expr ast.Expr) (importPath, name string) {
	switch expr := expr.(type) {
	case *ast.Ident:
		if p.Object(expr) != nil {
			break
		}
		for _, spec := range p.fileOf(expr).Imports {
			if name := p.Info.PkgNameOf(spec); name != nil && name.Name() == "." && slices.Contains([]string{Framework, Fx}, name.Imported().Path()) {
				return name.Imported().Path(), expr.Name
			}
		}
	case *ast.IndexExpr:
		return p.Qualified(expr.X)
	case *ast.SelectorExpr:
		if qualifier, ok := p.Object(expr.X).(*types.PkgName); ok {
			return qualifier.Imported().Path(), expr.Sel.Name
		}
	}
	return "", ""
}

// fileOf returns the file that has one of the package's nodes.
func (p *Package) fileOf(node ast.Node) *ast.File {
	return p.Files[slices.IndexFunc(p.Files, func(file *ast.File) bool { return file.FileStart <= node.Pos() && node.Pos() <= file.FileEnd })]
}

// Calls yields the calls within a node of some functions of a package, with the function's name.
func (p *Package) Calls(within ast.Node, importPath string, names ...string) iter.Seq2[*ast.CallExpr, string] {
	return func(yield func(*ast.CallExpr, string) bool) {
		for node := range ast.Preorder(within) {
			if call, ok := node.(*ast.CallExpr); ok {
				if from, name := p.Qualified(call.Fun); from == importPath && slices.Contains(names, name) && !yield(call, name) {
					return
				}
			}
		}
	}
}

// Constant returns the value of a constant string.
func (p *Package) Constant(expr ast.Expr) (string, bool) {
	if value := p.Info.Types[expr].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value), true
	}
	return "", false
}

// Func returns the declaration of one of the package's functions or methods, or nil.
func (p *Package) Func(object types.Object) *ast.FuncDecl {
	for _, file := range p.Files {
		for _, decl := range file.Decls {
			if decl, ok := decl.(*ast.FuncDecl); ok && object != nil && decl.Name.Name == object.Name() && p.project.samePlace(decl.Name.Pos(), object.Pos()) {
				return decl
			}
		}
	}
	return nil
}

// samePlace also holds across two parses of one file.
func (p *Project) samePlace(a, b token.Pos) bool {
	return p.positions.Position(a) == p.positions.Position(b)
}

// variables yields the name and the initial value of each variable of the package.
func (p *Package) variables() iter.Seq2[string, ast.Expr] {
	return func(yield func(string, ast.Expr) bool) {
		for _, file := range p.Files {
			for _, decl := range file.Decls {
				group, ok := decl.(*ast.GenDecl)
				if !ok || group.Tok != token.VAR {
					continue
				}
				for _, spec := range group.Specs {
					spec := spec.(*ast.ValueSpec)
					for i, value := range spec.Values {
						if i < len(spec.Names) && !yield(spec.Names[i].Name, value) {
							return
						}
					}
				}
			}
		}
	}
}
