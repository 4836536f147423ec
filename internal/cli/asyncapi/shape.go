package asyncapi

import (
	"fmt"
	"slices"
	"strings"
)

// Kinds is a set of JSON's types. A number is an Integer or a Fraction.
type Kinds uint8

// The kinds of value.
const (
	Boolean Kinds = 1 << iota
	Integer
	Fraction
	String
	Array
	Object
	Null
	Any = Null<<1 - 1
)

// The encodings of a string that Go reads into another type.
const (
	Time   = "date-time"
	Base64 = "base64"
	// Quoted, and then a format, is a JSON scalar within a string.
	Quoted = "quoted "
)

// Shape is a schema with its references and combinations worked out: a value has one of
// the forms. Shapes of recursive schemas are cyclic.
type Shape []*Form

// Form is a schema with no alternatives.
type Form struct {
	// Name is that under which the document defines it, if any.
	Name, Doc string
	// Where is its file and line.
	Where string
	Kinds Kinds
	// Format is that of a number or a string, and Encoding what it means for a string.
	Format, Encoding string
	// Enum has the allowed scalars, as they are written.
	Enum []string
	// Min and Max are the bounds of a number, from its keywords or else its format.
	Min, Max float64
	// Rules are keywords that narrow the values further than a Go type can.
	Rules []string

	Items Shape
	// Length is that of an array that has only one, or else -1.
	Length int

	// Properties is nil for an object that is free in form.
	Properties []Property
	// Values is the shape of unlisted properties, if it is given. Closed forbids them.
	Values Shape
	Closed bool
	// Keys is a pattern for the names of properties.
	Keys string
}

// Property is a member of an object.
type Property struct {
	Name, Doc string
	Required  bool
	Shape     Shape
}

// Kinds returns all that the shape allows.
func (s Shape) Kinds() (kinds Kinds) {
	for _, form := range s {
		kinds |= form.Kinds
	}
	return kinds
}

// Only returns the forms that allow any of the kinds.
func (s Shape) Only(kinds Kinds) Shape {
	return slices.DeleteFunc(slices.Clone(s), func(form *Form) bool { return form.Kinds&kinds == 0 })
}

// Join returns the alternatives of a part of each form, such as its items.
func (s Shape) Join(part func(*Form) Shape) (joined Shape) {
	for _, form := range s {
		for _, alternative := range part(form) {
			if !slices.Contains(joined, alternative) {
				joined = append(joined, alternative)
			}
		}
	}
	return joined
}

// Key is the same for shapes that have the same forms.
func (s Shape) Key() string { return identity(s) }

func identity[T any](pointers []*T) string {
	parts := make([]string, len(pointers))
	for i, pointer := range pointers {
		parts[i] = fmt.Sprintf("%p", pointer)
	}
	slices.Sort(parts)
	return strings.Join(slices.Compact(parts), "")
}

// Properties returns those of all the shape's objects. One is required if each requires it.
func (s Shape) Properties() (merged []Property) {
	objects, index, required := s.Only(Object), map[string]int{}, map[string]int{}
	for _, form := range objects {
		for _, p := range form.Properties {
			if i, known := index[p.Name]; known {
				merged[i].Shape = slices.Concat(merged[i].Shape, p.Shape).Join(func(f *Form) Shape { return Shape{f} })
			} else {
				index[p.Name], merged = len(merged), append(merged, p)
			}
			if p.Required {
				required[p.Name]++
			}
			merged[index[p.Name]].Required = required[p.Name] == len(objects)
		}
	}
	return merged
}

// String describes the shape in a few words, as in "int32 or null".
func (s Shape) String() string {
	if s.Kinds() == Any {
		return "any value"
	}
	var words []string
	for kind := Boolean; kind <= Null; kind <<= 1 {
		for _, form := range s.Only(kind) {
			if word := form.word(kind); word != "" && !slices.Contains(words, word) {
				words = append(words, word)
			}
		}
	}
	if words == nil {
		return "no value"
	}
	return strings.Join(words, " or ")
}

func (f *Form) word(kind Kinds) string {
	switch {
	case kind == Integer && f.Kinds&Fraction != 0:
		return ""
	case kind&(Integer|Fraction) != 0 && f.Format != "":
		return f.Format
	case kind == String && f.Encoding != "":
		return f.Encoding + " string"
	case kind == Array && f.Length >= 0:
		return fmt.Sprintf("array of %d", f.Length)
	case kind == Object && f.Keys != "":
		return "map with keys " + f.Keys
	case kind == Object && f.Values != nil && f.Properties == nil:
		return "map"
	}
	return map[Kinds]string{Boolean: "boolean", Integer: "integer", Fraction: "number", String: "string", Array: "array", Object: "object", Null: "null"}[kind]
}
