package project

import (
	"go/ast"
	"go/types"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/cli/source"
)

// Declared returns the names that a new declaration in a folder cannot have: those of its
// Go files, tests and other platforms' among them. With imports, the names of those count too.
func (p *Project) Declared(dir string, imports bool) map[string]bool {
	files := p.Changes.Created(dir)
	entries, _ := os.ReadDir(dir) // a new folder has none
	for _, entry := range entries {
		files = append(files, filepath.Join(dir, entry.Name()))
	}
	names := map[string]bool{}
	for _, file := range files {
		if !strings.HasSuffix(file, ".go") {
			continue
		}
		syntax, err := p.parse(file)
		if err != nil {
			continue // a broken test is no reason to refuse
		}
		ast.Inspect(syntax, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				names[node.Name.Name] = names[node.Name.Name] || node.Recv == nil
			case *ast.TypeSpec:
				names[node.Name.Name] = true
			case *ast.ValueSpec:
				for _, name := range node.Names {
					names[name.Name] = true
				}
			case *ast.ImportSpec:
				importPath, _ := strconv.Unquote(node.Path.Value) // the parser has checked it
				name := path.Base(importPath)
				if node.Name != nil {
					name = node.Name.Name
				}
				names[name] = names[name] || imports
			default:
				return true
			}
			return false
		})
	}
	return names
}

// Imports returns those of a new file in a folder, whose functions have the given local names.
func (p *Project) Imports(dir string, locals ...string) *source.Imports {
	declared := p.Declared(dir, false)
	return source.NewImports(p.GoModule, p.ImportPath(dir), nil, func(name string) bool {
		return declared[name] || slices.Contains(locals, name)
	})
}

// Edit changes the file that has a node. Afterwards the package is out of date.
func (p *Package) Edit(node ast.Node, change func(*source.Edit) error) error {
	project := p.project
	positions := project.positions.File(node.Pos())
	text, err := project.Changes.Read(positions.Name())
	if err != nil {
		return err
	}
	present := map[string]string{}
	for _, spec := range p.fileOf(node).Imports {
		if name := p.Info.PkgNameOf(spec); name != nil {
			present[name.Imported().Path()] = name.Name()
		}
	}
	declared, scope := project.Declared(p.Dir, false), p.Types.Scope().Innermost(node.Pos())
	edit := source.NewEdit(positions, text, source.NewImports(project.GoModule, p.Path, present, func(name string) bool {
		var local types.Object
		if scope != nil {
			_, local = scope.LookupParent(name, node.End())
		}
		return declared[name] || local != nil
	}))
	if err := change(edit); err != nil {
		return err
	}
	if text, err = edit.Text(); err != nil {
		return err
	}
	delete(project.loaded, p.Path)
	return project.Changes.Edit(edit.Path, text)
}
