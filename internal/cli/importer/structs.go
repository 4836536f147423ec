package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/source"
	"github.com/millrace/millrace/internal/schema"
)

func isStruct(s asyncapi.Shape) bool {
	return slices.ContainsFunc(s, func(f *asyncapi.Form) bool { return len(f.Properties) > 0 || f.Properties != nil && f.Values == nil })
}

// structure spells a struct with the properties of all the shape's alternatives. taken has
// the names of its methods.
func (p *Package) structure(name string, s asyncapi.Shape, taken ...string) string {
	outer := p.open
	p.open = map[string]bool{} // the struct's name ends any recursion through it
	defer func() { p.open = outer }()
	if len(s) > 1 {
		p.note("%s: %s has the fields of %d alternatives; those that a value lacks are nil", s[0].Where, name, len(s))
	}
	if slices.ContainsFunc(s, func(f *asyncapi.Form) bool { return f.Values != nil }) {
		p.note("%s: %s has only the listed properties, and ignores the additional ones", s[0].Where, name)
	}
	text := ""
	for _, property := range s.Properties() {
		if !schema.FitsTag(property.Name) {
			p.note("%s: the property %q is left out of %s, since a struct tag cannot name it", s[0].Where, property.Name, name)
			continue
		}
		wish := p.name(property.Name, "Field")
		field := source.Free(func(field string) bool { return slices.Contains(taken, field) }, wish, wish+"Field")
		taken = append(taken, field)
		goType, options := p.field(name+field, property)
		if property.Name == "-" {
			options = cmp.Or(options, ",")
		}
		if property.Doc != "" {
			text += comment(field+":", property.Doc)
		}
		text += fmt.Sprintf("%s %s `json:\"%s%s\"`\n", field, goType, property.Name, options)
	}
	if text == "" {
		return "struct{}"
	}
	return "struct {\n" + text + "}"
}

func (p *Package) field(hint string, property asyncapi.Property) (goType, options string) {
	s := property.Shape.Only(^asyncapi.Null)
	if !property.Required {
		options = ",omitempty"
	}
	if quoted := quotedType(s); quoted != "" {
		return p.pointer(quoted, !property.Required || property.Shape.Kinds()&asyncapi.Null != 0), options + ",string"
	}
	return p.goType(hint, property.Shape, !property.Required || holds(s, s.Key(), map[string]bool{})), options
}

// quotedType returns the type of a scalar that travels within a string, if the shape is one.
func quotedType(s asyncapi.Shape) string {
	if s.Kinds()&^asyncapi.Null != asyncapi.String || !strings.HasPrefix(encodingOf(s), asyncapi.Quoted) {
		return ""
	}
	if s[0].Sized() {
		return s[0].Format
	}
	return map[string]string{"boolean": "bool", "float": "float32", "number": "float64", "string": "string"}[s[0].Format]
}

// holds reports whether a struct must contain one with the key, which in Go takes a pointer.
func holds(s asyncapi.Shape, key string, seen map[string]bool) bool {
	if seen[s.Key()] {
		return false
	}
	seen[s.Key()] = true
	return slices.ContainsFunc(s.Properties(), func(p asyncapi.Property) bool {
		return p.Required && p.Shape.Kinds() == asyncapi.Object && (p.Shape.Key() == key || holds(p.Shape, key, seen))
	})
}
