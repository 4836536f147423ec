// Package schema owns the JSON Schema of a Go type, as encoding/json writes it.
package schema

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"time"
)

// Schema has the keywords of draft 7 that [Of] writes.
type Schema struct {
	Ref   string   `json:"$ref,omitempty"`
	AnyOf []Schema `json:"anyOf,omitempty"`
	// Type is a name, or a list of a name and "null".
	Type             any     `json:"type,omitempty"`
	Format           string  `json:"format,omitempty"`
	ContentEncoding  string  `json:"contentEncoding,omitempty"`
	ContentMediaType string  `json:"contentMediaType,omitempty"`
	Pattern          string  `json:"pattern,omitempty"`
	Minimum          *int64  `json:"minimum,omitempty"`
	Maximum          *int64  `json:"maximum,omitempty"`
	Items            *Schema `json:"items,omitempty"`
	MinItems         *int    `json:"minItems,omitempty"`
	MaxItems         *int    `json:"maxItems,omitempty"`
	// Properties is an object whose members are in the order of the struct's fields.
	Properties           json.RawMessage   `json:"properties,omitempty"`
	Required             []string          `json:"required,omitempty"`
	PropertyNames        *Schema           `json:"propertyNames,omitempty"`
	AdditionalProperties *Schema           `json:"additionalProperties,omitempty"`
	Definitions          map[string]Schema `json:"definitions,omitempty"`
}

// The patterns of the keys of a map whose key is an integer.
const (
	SignedKey   = `^-?[0-9]+$`
	UnsignedKey = `^[0-9]+$`
)

// Of returns the schema of what json.Marshal writes for a pointer to a value of the type.
// A type with its own MarshalJSON may write anything, so its schema is empty. Named
// structs and recursive types are under "definitions", and the type itself is "#".
func Of(t reflect.Type) (json.RawMessage, error) {
	b := builder{refs: map[use]string{{t, true}: "#"}, open: map[use]bool{}, definitions: map[string]Schema{}}
	root, own := marshaled(t, true)
	if !own {
		var err error
		if root, err = b.structure(use{t, true}); err != nil {
			return nil, fmt.Errorf("%s: %w", t, err)
		}
	}
	root.Definitions = b.definitions
	return json.Marshal(root)
}

// use is a type in a place. A method with a pointer receiver counts only where the value
// has an address, which one in a map has not.
type use struct {
	reflect.Type
	addressable bool
}

type builder struct {
	refs        map[use]string
	open        map[use]bool
	definitions map[string]Schema
}

func (b builder) of(t reflect.Type, addressable bool) (Schema, error) {
	if s, own := marshaled(t, addressable); own {
		return s, nil
	}
	u := use{t, addressable || !needsAddress(t)}
	if ref, known := b.refs[u]; known {
		return Schema{Ref: ref}, nil
	}
	if t.Name() == "" {
		return b.structure(u)
	}
	if t.Kind() != reflect.Struct && !b.open[u] {
		b.open[u] = true
		defer delete(b.open, u)
		s, err := b.structure(u)
		if ref, recursive := b.refs[u]; recursive {
			s = Schema{Ref: ref}
		}
		return s, err
	}
	name := b.reserve(t)
	b.refs[u] = "#/definitions/" + name
	s, err := b.structure(u)
	b.definitions[name] = s
	return Schema{Ref: b.refs[u]}, err
}

// reserve returns a free name for a definition, such as PageItem for Page[shop.Item].
func (b builder) reserve(t reflect.Type) string {
	base := regexp.MustCompile(`[^\[\],*]*\.|·\d+|\W`).ReplaceAllString(t.Name(), "")
	if base == "" {
		base = "Type"
	}
	for name, n := base, 2; ; name, n = base+strconv.Itoa(n), n+1 {
		if _, taken := b.definitions[name]; !taken {
			b.definitions[name] = Schema{}
			return name
		}
	}
}

func (b builder) structure(u use) (Schema, error) {
	switch u.Kind() {
	case reflect.Interface:
		return Schema{}, nil
	case reflect.Pointer:
		s, err := b.of(u.Elem(), true)
		return orNull(s), err
	case reflect.Struct:
		return b.object(u)
	case reflect.Map:
		return b.dictionary(u.Type)
	case reflect.Slice:
		if _, own := marshaled(u.Elem(), true); !own && u.Elem().Kind() == reflect.Uint8 {
			return orNull(Schema{Type: "string", ContentEncoding: "base64"}), nil
		}
		items, err := b.of(u.Elem(), true)
		return orNull(Schema{Type: "array", Items: &items}), err
	case reflect.Array:
		items, err := b.of(u.Elem(), u.addressable)
		return Schema{Type: "array", Items: &items, MinItems: new(u.Len()), MaxItems: new(u.Len())}, err
	}
	if s, ok := scalar(u.Type); ok {
		return s, nil
	}
	return Schema{}, fmt.Errorf("JSON cannot hold a %s", u.Type)
}

func scalar(t reflect.Type) (s Schema, ok bool) {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		s.Type = "boolean"
	case t.Kind() == reflect.Float64, t == reflect.TypeFor[json.Number]():
		s.Type = "number"
	case t.Kind() == reflect.Float32:
		s.Type, s.Format = "number", "float"
	case t.Kind() == reflect.String:
		s.Type = "string"
	case zero.CanInt():
		s.Type, s.Format = "integer", "int"+strconv.Itoa(t.Bits())
		// The bounds of 64 bits are left to the format: many JSON tools round them.
		if most := int64(math.MaxInt64) >> (64 - t.Bits()); t.Bits() < 64 {
			s.Minimum, s.Maximum = new(-most-1), &most
		}
	case zero.CanUint():
		s.Type, s.Format, s.Minimum = "integer", "uint"+strconv.Itoa(t.Bits()), new(int64(0))
		if t.Bits() < 64 {
			s.Maximum = new(int64(1)<<t.Bits() - 1)
		}
	}
	return s, s.Type != nil
}

func (b builder) dictionary(t reflect.Type) (Schema, error) {
	values, err := b.of(t.Elem(), false)
	s := Schema{Type: "object", AdditionalProperties: &values}
	switch key := reflect.Zero(t.Key()); {
	case key.Kind() == reflect.String, implements[textMarshaler](t.Key(), false):
	case key.CanInt():
		s.PropertyNames = &Schema{Pattern: SignedKey}
	case key.CanUint():
		s.PropertyNames = &Schema{Pattern: UnsignedKey}
	default:
		err = fmt.Errorf("JSON cannot hold a map whose key is a %s", t.Key())
	}
	return orNull(s), err
}

type textMarshaler interface{ MarshalText() ([]byte, error) }

func implements[I any](t reflect.Type, addressable bool) bool {
	return t.Implements(reflect.TypeFor[I]()) || addressable && reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// marshaled returns the schema of a type that writes itself. A pointer is judged by what
// it points to.
func marshaled(t reflect.Type, addressable bool) (s Schema, own bool) {
	switch {
	case t.Kind() == reflect.Pointer, t.Kind() == reflect.Interface:
		return s, false
	case t == reflect.TypeFor[time.Time]():
		return Schema{Type: "string", Format: "date-time"}, true
	case implements[json.Marshaler](t, addressable):
		return s, true
	default:
		return Schema{Type: "string"}, implements[textMarshaler](t, addressable)
	}
}

// needsAddress reports whether a value is written in another way when it has no address.
func needsAddress(t reflect.Type) bool {
	if implements[json.Marshaler](t, true) != implements[json.Marshaler](t, false) ||
		implements[textMarshaler](t, true) != implements[textMarshaler](t, false) {
		return true
	}
	if t.Kind() == reflect.Struct {
		for f := range t.Fields() {
			if needsAddress(f.Type) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Array && needsAddress(t.Elem())
}

func orNull(s Schema) Schema {
	if name, single := s.Type.(string); single {
		s.Type = []string{name, "null"}
	} else if s.Ref != "" {
		return Schema{AnyOf: []Schema{s, {Type: "null"}}}
	}
	return s
}
