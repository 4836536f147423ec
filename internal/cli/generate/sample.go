package generate

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/cli/project"
)

// sampleEvent returns a literal of an event for a test. Its fields are filled, so that
// the usual Validate method accepts it.
func (c code) sampleEvent(event project.Event) string {
	value := "*new(" + c.typeName(event.Go) + ")"
	if filled := c.sample(event.Go, "", nil); filled != "" {
		value = c.typed(event.Go, filled)
	}
	if event.Pointer {
		return pointerTo(value)
	}
	return value
}

// typed converts a sample that is a bare constant, and would take another type by default.
func (c code) typed(t types.Type, value string) string {
	constant, err := types.Eval(token.NewFileSet(), nil, token.NoPos, value)
	if err == nil && constant.Value != nil && !types.Identical(types.Default(constant.Type), t) {
		return c.typeName(t) + "(" + value + ")"
	}
	return value
}

func pointerTo(value string) string {
	if strings.HasSuffix(value, "}") && !strings.HasPrefix(value, "&") {
		return "&" + value
	}
	return "new(" + value + ")"
}

// sample returns a value for a field, or "" for one that is best left zero. It imports
// nothing for that. outer has the types that the value is part of.
func (c code) sample(t types.Type, field string, outer []types.Type) string {
	t = types.Unalias(t)
	if slices.Contains(outer, t) || !c.canName(t) {
		return ""
	}
	outer = append(outer, t)
	if named, ok := t.(*types.Named); ok && named.Obj().Pkg() != nil {
		if named.String() == "time.Time" {
			return fmt.Sprintf("%sDate(2030, 1, 2, 3, 4, 5, 0, %[1]sUTC)", c.pkg("time"))
		}
		if first := firstConstant(named); first != nil {
			return c.qualifier(first.Pkg()) + first.Name()
		}
	}
	switch shape := t.Underlying().(type) {
	case *types.Basic:
		return sampleBasic(shape, field)
	case *types.Pointer:
		if value := c.sample(shape.Elem(), field, outer); value != "" {
			return pointerTo(c.typed(shape.Elem(), value))
		}
	case *types.Slice:
		if element := c.element(shape.Elem(), field, outer); element != "" {
			return c.typeName(t) + "{" + element + "}"
		}
	case *types.Map:
		if key, ok := shape.Key().Underlying().(*types.Basic); ok && key.Kind() == types.String {
			if element := c.element(shape.Elem(), field, outer); element != "" {
				return c.typeName(t) + `{"key": ` + element + "}"
			}
		}
	case *types.Struct:
		return c.sampleStruct(t, shape, outer)
	}
	return ""
}

// element is [code.sample] without the type that an enclosing literal implies.
func (c code) element(t types.Type, field string, outer []types.Type) string {
	value := c.sample(t, field, outer)
	if brace := strings.IndexByte(value, '{'); brace >= 0 && strings.HasSuffix(value, "}") {
		return value[brace:]
	}
	return value
}

func (c code) sampleStruct(t types.Type, shape *types.Struct, outer []types.Type) string {
	var parts []string
	for i := range shape.NumFields() {
		if field := shape.Field(i); field.Exported() && reflect.StructTag(shape.Tag(i)).Get("json") != "-" {
			if value := c.sample(field.Type(), field.Name(), outer); value != "" {
				parts = append(parts, field.Name()+": "+value)
			}
		}
	}
	if line := strings.Join(parts, ", "); len(line) <= 70 {
		return c.typeName(t) + "{" + line + "}"
	}
	return c.typeName(t) + "{\n" + strings.Join(parts, ",\n") + ",\n}"
}

// canName reports whether the file can spell a type. It cannot if the type's package was not read.
func (c code) canName(t types.Type) bool {
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return t.Kind() != types.Invalid
	case *types.Named:
		pkg := t.Obj().Pkg()
		return pkg != nil && (t.Obj().Exported() || pkg.Path() == c.Own()) && project.Visible(c.Own(), pkg.Path())
	case *types.Map:
		return c.canName(t.Key()) && c.canName(t.Elem())
	case interface{ Elem() types.Type }:
		return c.canName(t.Elem())
	}
	return false
}

// firstConstant returns the first exported constant of a type, which is likely an enumeration.
func firstConstant(named *types.Named) (first *types.Const) {
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if candidate, ok := scope.Lookup(name).(*types.Const); ok && candidate.Exported() && candidate.Type() == named {
			if first == nil || candidate.Pos() < first.Pos() {
				first = candidate
			}
		}
	}
	return first
}

func sampleBasic(basic *types.Basic, field string) string {
	switch {
	case basic.Info()&types.IsString != 0:
		return strconv.Quote(sampleText(split(field)))
	case basic.Info()&types.IsBoolean != 0:
		return "true"
	case basic.Info()&(types.IsInteger|types.IsFloat) != 0:
		return "1"
	}
	return ""
}

func sampleText(field words) string {
	switch {
	case slices.Contains(field, "email"):
		return "someone@example.com"
	case slices.Contains(field, "url"):
		return "https://example.com"
	case slices.Contains(field, "currency"):
		return "EUR"
	}
	return strings.Join(append(field, "1"), "-")
}
