package schema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode"
)

// field is a member of a struct's JSON, perhaps promoted from an embedded struct.
type field struct {
	use
	name    string
	options []string
	tagged  bool
	depth   int
	// indirect is set below an embedded pointer, whose fields are absent when it is nil.
	indirect bool
}

func (b builder) object(u use) (Schema, error) {
	s, members := Schema{Type: "object"}, []string{}
	all := fieldsOf(field{use: u}, nil)
	for i, f := range all {
		if hidden(all, i) {
			continue
		}
		member, err := b.member(f)
		if err != nil {
			return s, fmt.Errorf("field %s: %w", f.name, err)
		}
		text, err := json.Marshal(map[string]Schema{f.name: member})
		if err != nil {
			return s, err
		}
		members = append(members, string(text[1:len(text)-1]))
		if !f.indirect && !f.omitsEmpty() && !f.has("omitzero") {
			s.Required = append(s.Required, f.name)
		}
	}
	s.Properties = json.RawMessage("{" + strings.Join(members, ",") + "}")
	return s, nil
}

func (b builder) member(f field) (Schema, error) {
	s, quoted := f.quoted()
	// An IsZero method may let a nil map or slice through.
	omitsNil := f.omitsEmpty() || f.has("omitzero") && (f.Kind() == reflect.Pointer || !implements[interface{ IsZero() bool }](f.Type, true))
	switch {
	case quoted && f.Kind() == reflect.Pointer && !omitsNil:
		return orNull(s), nil
	case quoted:
		return s, nil
	case f.Kind() == reflect.Pointer && omitsNil:
		return b.of(f.Elem(), true)
	}
	s, err := b.of(f.Type, f.addressable)
	if names, nullable := s.Type.([]string); nullable && omitsNil {
		s.Type = names[0]
	}
	return s, err
}

// quoted returns the schema of a scalar that ",string" puts into a string. The format
// names what is in it.
func (f field) quoted() (Schema, bool) {
	u := f.use
	if u.Kind() == reflect.Pointer && u.Name() == "" {
		u = use{u.Elem(), true}
	}
	inner, isScalar := scalar(u.Type)
	_, own := marshaled(u.Type, u.addressable)
	s := Schema{Type: "string", ContentMediaType: "application/json", Format: cmp.Or(inner.Format, fmt.Sprint(inner.Type))}
	return s, isScalar && !own && f.has("string")
}

func (f field) has(option string) bool { return slices.Contains(f.options, option) }

func (f field) omitsEmpty() bool {
	return f.has("omitempty") && f.Kind() != reflect.Struct && (f.Kind() != reflect.Array || f.Len() == 0)
}

// fieldsOf lists the candidates of a struct. above has the structs that embed it.
func fieldsOf(parent field, above []reflect.Type) (all []field) {
	if slices.Contains(above, parent.Type) {
		return nil
	}
	for declared := range parent.Fields() {
		tag, target := declared.Tag.Get("json"), declared.Type
		if target.Kind() == reflect.Pointer && target.Name() == "" {
			target = target.Elem()
		}
		embedded := declared.Anonymous && target.Kind() == reflect.Struct
		if tag == "-" || !declared.IsExported() && !embedded {
			continue
		}
		parts := strings.Split(tag, ",")
		f := field{
			use: use{declared.Type, parent.addressable}, name: declared.Name, options: parts[1:],
			tagged: FitsTag(parts[0]), depth: parent.depth + 1, indirect: parent.indirect,
		}
		if f.tagged {
			f.name = parts[0]
		} else if embedded {
			if target != declared.Type {
				f.use, f.indirect = use{target, true}, true
			}
			all = append(all, fieldsOf(f, append(above, parent.Type))...)
			continue
		}
		all = append(all, f)
	}
	return all
}

// hidden reports whether another field of the name wins or ties: the shallower wins, then
// the tagged.
func hidden(all []field, i int) bool {
	f := all[i]
	for j, other := range all {
		if j != i && other.name == f.name && (other.depth < f.depth || other.depth == f.depth && (other.tagged || !f.tagged)) {
			return true
		}
	}
	return false
}

// FitsTag reports whether encoding/json takes a name from a struct tag.
func FitsTag(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	})
}
