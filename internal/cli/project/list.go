package project

import (
	"fmt"
	"go/ast"
	"go/types"
	"strconv"

	"github.com/millrace/millrace/internal/cli/source"
)

// entry is an element of the app's list of modules: pkg.Module itself, or a literal or a
// pair that has it, and perhaps its name.
type entry struct{ whole, module, name ast.Expr }

// Enlist adds the module in a folder to the app's list, in the shape of the last entry there.
func (p *Project) Enlist(dir, name, packageName string) error {
	main, err := p.Package(p.App)
	if err != nil {
		return err
	}
	list, last := main.moduleList()
	if list == nil {
		return fmt.Errorf("%s has no list of modules to add to: it needs a call of framework.Run, or a function named modules that returns fx.Options(...)", p.App)
	}
	return main.Edit(list, func(edit *source.Edit) error {
		element := edit.Imports.Qualifier(p.ImportPath(dir), packageName, packageName+"module") + "Module"
		if last.whole != last.module {
			replace := map[ast.Node]string{last.module: element}
			if last.name != nil {
				replace[last.name] = strconv.Quote(name)
			}
			element = edit.Copy(last.whole, replace)
		}
		return edit.Append(list, element, false)
	})
}

// moduleList returns the call or the literal with the most modules. Failing that it returns
// the fx.Options in a function named modules, or else the call that makes the app.
func (p *Package) moduleList() (list ast.Expr, last entry) {
	most := 0
	for _, file := range p.Files {
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok && !p.takesOptions(call) {
				continue
			}
			var entries []entry
			for _, element := range source.Elements(node) {
				if found := p.entry(element); found.module != nil {
					entries = append(entries, found)
				}
			}
			if len(entries) > most {
				list, last, most = node.(ast.Expr), entries[len(entries)-1], len(entries)
			}
		}
	}
	if list != nil {
		return list, last
	}
	if decl := p.Func(p.Types.Scope().Lookup("modules")); decl != nil {
		for call := range p.Calls(decl, Fx, "Options") {
			return call, last
		}
	}
	for _, file := range p.Files {
		for call := range p.Calls(file, Framework, "Run", "New") {
			return call, last
		}
	}
	return nil, last
}

func (p *Package) takesOptions(call *ast.CallExpr) bool {
	from, _ := p.Qualified(call.Fun)
	return from == Fx || from == Framework
}

func (p *Package) entry(element ast.Expr) entry {
	found, parts := entry{whole: element}, []ast.Expr{element}
	if literal, ok := element.(*ast.CompositeLit); ok {
		if _, isStruct := p.underlying(literal).(*types.Struct); !isStruct {
			return found
		}
		parts = literal.Elts
	}
	for _, part := range parts {
		sides := []ast.Expr{part}
		if pair, ok := part.(*ast.KeyValueExpr); ok {
			sides = []ast.Expr{pair.Key, pair.Value}
		}
		for _, side := range sides {
			if _, ok := p.Constant(side); ok && found.name == nil {
				found.name = side
			} else if _, name := p.Qualified(side); name == "Module" {
				found.module = side
			}
		}
	}
	return found
}

func (p *Package) underlying(expr ast.Expr) types.Type {
	if known := p.Info.TypeOf(expr); known != nil {
		return known.Underlying()
	}
	return nil
}
