package source

import (
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Imports gives names to the packages that one file uses.
type Imports struct {
	module, own string
	taken       func(string) bool
	// names has the file's name for each import path, and added the lines that it lacks.
	names, added map[string]string
}

// NewImports is for a file of the package own in a Go module. The file has the present
// imports, by path, and taken reports which other names are in use.
func NewImports(module, own string, present map[string]string, taken func(string) bool) *Imports {
	names := map[string]string{}
	maps.Copy(names, present)
	return &Imports{module: module, own: own, taken: taken, names: names, added: map[string]string{}}
}

// Qualifier imports a package, and returns what goes before one of its names, as in "fx.".
// The package gets the first of the wishes that is free, or else the last with a number.
func (i *Imports) Qualifier(importPath string, wishes ...string) string {
	if importPath == i.own || i.names[importPath] == "." {
		return ""
	}
	if name := i.names[importPath]; name != "" && name != "_" {
		return name + "."
	}
	name := Free(func(name string) bool {
		return i.taken(name) || slices.Contains(slices.Collect(maps.Values(i.names)), name)
	}, wishes...)
	i.names[importPath], i.added[importPath] = name, strconv.Quote(importPath)
	if name != path.Base(importPath) || !slices.Contains(wishes, name) {
		i.added[importPath] = name + " " + i.added[importPath]
	}
	return name + "."
}

// Free returns the first of the wishes that can be declared and is not taken, or else
// the last with a number.
func Free(taken func(string) bool, wishes ...string) string {
	usable := func(name string) bool {
		return token.IsIdentifier(name) && types.Universe.Lookup(name) == nil && name != "init" && name != "main" && !taken(name)
	}
	if at := slices.IndexFunc(wishes, usable); at >= 0 {
		return wishes[at]
	}
	stem := wishes[len(wishes)-1]
	if !token.IsIdentifier(stem + "2") {
		stem = "x"
	}
	for n := 2; ; n++ {
		if name := stem + strconv.Itoa(n); usable(name) {
			return name
		}
	}
}

// Finish adds the new imports to the text of a file, and formats it.
func (i *Imports) Finish(filename, text string) (string, error) {
	for _, importPath := range slices.Sorted(maps.Keys(i.added)) {
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, filename, text, parser.ImportsOnly|parser.ParseComments)
		if err != nil {
			return "", fmt.Errorf("add an import: %w", err)
		}
		text = apply(text, i.place(file, positions.File(file.Pos()), text, importPath))
	}
	formatted, err := format.Source([]byte(text))
	if err != nil {
		return "", fmt.Errorf("format %s: %w", filename, err)
	}
	return string(formatted), nil
}

// group orders imports: the standard library, other modules, then this one.
func (i *Imports) group(importPath string) int {
	switch first, _, _ := strings.Cut(importPath, "/"); {
	case strings.HasPrefix(importPath+"/", i.module+"/"):
		return 2
	case strings.Contains(first, "."):
		return 1
	}
	return 0
}

// place puts an import into its group, within which formatting sorts it.
func (i *Imports) place(file *ast.File, positions *token.File, text, importPath string) []splice {
	line, group := i.added[importPath], i.group(importPath)
	insert := func(at int, text string) splice { return splice{at, at, text} }
	endOfLine := func(pos token.Pos) int {
		at := positions.Offset(pos)
		return at + strings.IndexByte(text[at:]+"\n", '\n')
	}
	if len(file.Imports) == 0 {
		return []splice{insert(endOfLine(file.Name.End()), "\n\nimport (\n"+line+"\n)\n")}
	}
	block := file.Decls[len(file.Decls)-1].(*ast.GenDecl)
	if positions.Line(block.Pos()) == positions.Line(block.End()) || len(block.Specs) == 0 {
		return []splice{insert(endOfLine(block.End()), "\nimport "+line)}
	}
	var after ast.Spec
	gap := "\n\n"
	for _, spec := range block.Specs {
		other, _ := strconv.Unquote(spec.(*ast.ImportSpec).Path.Value) // the parser has checked it
		if i.group(other) == group {
			after, gap = spec, "\n"
		} else if i.group(other) < group && gap != "\n" {
			after = spec
		}
	}
	if after == nil {
		return []splice{insert(endOfLine(block.Lparen), "\n"+line+"\n")}
	}
	return []splice{insert(min(endOfLine(after.End()), positions.Offset(block.Rparen)), gap+line)}
}

// Own returns the import path of the file's package.
func (i *Imports) Own() string { return i.own }
