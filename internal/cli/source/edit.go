// Package source owns the editing of Go files. The syntax tree says where text goes, and
// all other text stays where it is, which printing a changed tree does not promise for comments.
package source

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

// Edit gathers changes to one parsed file.
type Edit struct {
	Path    string
	Imports *Imports
	file    *token.File
	text    string
	splices []splice
}

type splice struct {
	from, to int
	text     string
}

// NewEdit begins to edit text, of which file has the positions.
func NewEdit(file *token.File, text string, imports *Imports) *Edit {
	return &Edit{Path: file.Name(), Imports: imports, file: file, text: text}
}

func (e *Edit) insert(at int, text string) { e.splices = append(e.splices, splice{at, at, text}) }

// Copy returns the text of a node, with other text for some nodes within it.
func (e *Edit) Copy(node ast.Node, replace map[ast.Node]string) string {
	var splices []splice
	for inner, text := range replace {
		splices = append(splices, splice{int(inner.Pos() - node.Pos()), int(inner.End() - node.Pos()), text})
	}
	return apply(e.text[e.file.Offset(node.Pos()):e.file.Offset(node.End())], splices)
}

// Elements returns the arguments of a call or the elements of a literal, and nil for any other node.
func Elements(list ast.Node) []ast.Expr {
	switch list := list.(type) {
	case *ast.CallExpr:
		return list.Args
	case *ast.CompositeLit:
		return list.Elts
	}
	return nil
}

// Append adds an element to a call or a literal. It gets a line of its own if the
// closing bracket has one, or if ownLine is set.
func (e *Edit) Append(list ast.Expr, element string, ownLine bool) error {
	if call, ok := list.(*ast.CallExpr); ok && call.Ellipsis.IsValid() {
		return fmt.Errorf("%s: cannot add %s to a call that ends in ...; list its arguments there", e.file.Position(call.Ellipsis), element)
	}
	closing := e.file.Offset(list.End()) - 1
	lineStart := strings.LastIndexByte(e.text[:closing], '\n') + 1
	elements := Elements(list)
	switch {
	case strings.TrimSpace(e.text[lineStart:closing]) == "":
		e.insert(lineStart, element+",\n")
	case len(elements) == 0:
		e.insert(closing, "\n"+element+",\n")
	default:
		last := e.file.Offset(elements[len(elements)-1].End())
		switch {
		case !ownLine:
			e.insert(last, ", "+element)
		case strings.HasPrefix(strings.TrimSpace(e.text[last:closing]), ","):
			e.insert(closing, "\n"+element+",\n")
		default:
			e.insert(last, ",")
			e.insert(closing, "\n"+element+",\n")
		}
	}
	return nil
}

// Text returns the edited file, formatted, with its new imports and the line ends that it had.
func (e *Edit) Text() (string, error) {
	text, err := e.Imports.Finish(e.Path, strings.ReplaceAll(apply(e.text, e.splices), "\r\n", "\n"))
	if first, _, _ := strings.Cut(e.text, "\n"); strings.HasSuffix(first, "\r") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text, err
}

func apply(text string, splices []splice) string {
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	done := 0
	for _, s := range splices {
		out.WriteString(text[done:s.from])
		out.WriteString(s.text)
		done = s.to
	}
	return out.String() + text[done:]
}
