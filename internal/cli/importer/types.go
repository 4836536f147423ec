package importer

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/schema"
)

// goType returns the type that holds every value of a shape, and nil as well if it may be
// absent. hint names a type that the document leaves unnamed.
func (p *Package) goType(hint string, s asyncapi.Shape, absent bool) string {
	name := p.plain(hint, s.Only(^asyncapi.Null))
	return p.pointer(name, absent || s.Kinds()&asyncapi.Null != 0)
}

func (p *Package) pointer(name string, needsNil bool) string {
	if !needsNil || p.nilable[name] || name == "any" || strings.HasPrefix(name, "[]") || strings.HasPrefix(name, "map[") {
		return name
	}
	return "*" + name
}

// plain is goType for the values other than null.
func (p *Package) plain(hint string, s asyncapi.Shape) string {
	if name := p.types[s.Key()]; name != "" {
		return name
	}
	if len(s) == 1 {
		hint = p.name(s[0].Name, hint)
	}
	switch kinds := s.Kinds() &^ asyncapi.Null; {
	case kinds == asyncapi.Boolean:
		return "bool"
	case kinds == asyncapi.Integer, kinds == asyncapi.Integer|asyncapi.Fraction:
		return number(s)
	case kinds == asyncapi.String:
		return p.text(hint, s)
	case kinds == asyncapi.Object && isStruct(s):
		name, at := p.declare(hint), p.reserve()
		p.types[s.Key()] = name
		structure := p.structure(name, s)
		p.declarations[at] = comment(name+" is part of an event.", s[0].Doc) + "type " + name + " " + structure + "\n"
		return name
	case kinds == asyncapi.Object, kinds == asyncapi.Array:
		return p.collection(hint, s)
	case kinds != 0 && kinds != asyncapi.Any&^asyncapi.Null:
		p.note("%s: the value is %s, so its Go type is any", s[0].Where, s)
	}
	return "any"
}

// agreed returns what all forms have in common, or the zero value if they differ.
func agreed[T comparable](s asyncapi.Shape, part func(*asyncapi.Form) T) (common T) {
	if slices.ContainsFunc(s, func(f *asyncapi.Form) bool { return part(f) != part(s[0]) }) {
		return common
	}
	return part(s[0])
}

func number(s asyncapi.Shape) string {
	switch format := agreed(s, func(f *asyncapi.Form) string { return f.Format }); {
	case format != "" && s[0].Sized():
		return format
	case s.Kinds()&asyncapi.Fraction != 0 && format == "float":
		return "float32"
	case s.Kinds()&asyncapi.Fraction != 0:
		return "float64"
	case agreed(s, func(f *asyncapi.Form) bool { return f.Min >= 0 && f.Max > math.MaxInt64 }):
		return "uint64"
	}
	return "int64"
}

func encodingOf(s asyncapi.Shape) string {
	return agreed(s, func(f *asyncapi.Form) string { return f.Encoding })
}

func (p *Package) text(hint string, s asyncapi.Shape) string {
	switch encodingOf(s) {
	case asyncapi.Time:
		return p.imports.Qualifier("time", "time") + "Time"
	case asyncapi.Base64:
		return "[]byte"
	}
	var values []string
	for _, form := range s {
		if form.Enum == nil {
			return "string"
		}
		values = append(values, form.Enum...)
	}
	name := p.declare(hint)
	p.types[s.Key()] = name
	text := comment(name+" has the values below, and any that its sender adds later.", s[0].Doc) +
		fmt.Sprintf("type %s string\n\n// The values of %[1]s.\nconst (\n", name)
	for i, value := range values {
		if slices.Index(values, value) == i {
			text += fmt.Sprintf("%s %s = %q\n", p.declare(name+cmp.Or(p.words(value), "Value")), name, value)
		}
	}
	p.declarations = append(p.declarations, text+")\n")
	return name
}

// collection spells a slice, an array or a map. One that contains itself gets a name.
func (p *Package) collection(hint string, s asyncapi.Shape) string {
	key := s.Key()
	if p.open[key] {
		p.types[key] = p.declare(hint)
		p.nilable[p.types[key]] = true
		return p.types[key]
	}
	p.open[key] = true
	defer delete(p.open, key)
	var spelled string
	if s.Kinds()&asyncapi.Array != 0 {
		length := agreed(s, func(f *asyncapi.Form) string { return strings.TrimPrefix(fmt.Sprint(f.Length), "-1") })
		items := p.goType(hint+"Item", s.Join(func(f *asyncapi.Form) asyncapi.Shape { return f.Items }), false)
		if items == "uint8" && length == "" {
			items = "uint16" // a []uint8 is written as base64
		}
		if len(length) > 3 || p.types[key] != "" {
			length = ""
		}
		spelled = "[" + length + "]" + items
	} else {
		keys := map[string]string{schema.SignedKey: "int64", schema.UnsignedKey: "uint64"}[agreed(s, func(f *asyncapi.Form) string { return f.Keys })]
		values := "any"
		if agreed(s, func(f *asyncapi.Form) bool { return f.Values != nil }) {
			values = p.goType(hint+"Value", s.Join(func(f *asyncapi.Form) asyncapi.Shape { return f.Values }), false)
		}
		spelled = "map[" + cmp.Or(keys, "string") + "]" + values
	}
	if name := p.types[key]; name != "" {
		p.declarations = append(p.declarations, comment(name+" contains itself.", s[0].Doc)+"type "+name+" "+spelled+"\n")
		return name
	}
	return spelled
}
