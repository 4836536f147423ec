package asyncapi

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
)

// form reads the schemas of a choice as one. It is registered before its parts are read,
// which ends recursion.
func (r *reader) form(c choice) *Form {
	key := identity(c.terms)
	if known := r.forms[key]; known != nil {
		return known
	}
	f := &Form{Kinds: Any, Length: -1, Min: math.Inf(-1), Max: math.Inf(1)}
	r.forms[key] = f
	if len(c.terms) == 0 {
		return f
	}
	f.Name, f.Where = cmp.Or(*c.name, soleName(c.terms)), c.terms[0].String()
	implied := Kinds(0)
	for _, n := range c.terms {
		if n.tag == tagBool {
			f.Kinds = 0
			return f
		}
		if n.name == f.Name {
			f.Doc = cmp.Or(f.Doc, r.text(n.get("description")))
		}
		f.Kinds &= r.kinds(n) & r.enum(f, n)
		r.scalar(f, n)
		if flag := n.get("required"); flag != nil && flag.tag == tagBool && r.flag(flag, false) {
			r.note(flag, `"required: true" means nothing in this JSON Schema; the property is optional unless its object lists it as required`)
		}
		for _, keyword := range n.keys {
			implied |= map[string]Kinds{"properties": Object, "additionalProperties": Object, "items": Array}[keyword]
			if isRule(keyword) || isUnread(keyword) {
				f.Rules = append(f.Rules, keyword)
			}
			if isUnread(keyword) && (keyword != "discriminator" || len(c.seen) == 1) {
				r.note(n, "%s is not followed, so properties and types that only it brings in are left out", keyword)
			}
		}
	}
	// Authors who list properties and leave out "type: object" mean it.
	if f.Kinds == Any && implied != 0 {
		f.Kinds = implied
	}
	if f.Kinds == 0 && len(c.terms) == 1 {
		r.fail(c.terms[0], "no value of the enum or const has the schema's type; in YAML, put quotes around a string that looks like a number")
	}
	f.bound()
	if f.Kinds&Array != 0 {
		r.array(f, c.terms)
	}
	if f.Kinds&Object != 0 {
		r.object(f, c.terms)
	}
	return f
}

func soleName(terms []*node) string {
	if len(terms) > 1 {
		return ""
	}
	return terms[0].name
}

func (r *reader) kinds(schema *node) (kinds Kinds) {
	n := schema.fields["type"]
	if n == nil {
		return Any
	}
	names := n.items
	if n.tag != tagList {
		names = []*node{n}
	}
	for _, name := range names {
		kind := map[string]Kinds{
			"null": Null, "boolean": Boolean, "integer": Integer, "number": Integer | Fraction, "string": String, "array": Array, "object": Object,
		}[name.text]
		if kinds |= kind; kind == 0 {
			r.fail(name, "the type %q is none of JSON Schema's: string, integer, number, boolean, object, array, null", name.text)
		}
	}
	return kinds
}

// enum narrows the form's values, and returns their kinds.
func (r *reader) enum(f *Form, schema *node) (kinds Kinds) {
	values := r.list(schema, "enum")
	if only := schema.fields["const"]; only != nil {
		values = []*node{only}
	}
	if values == nil {
		return Any
	}
	var texts []string
	for _, value := range values {
		kind := map[string]Kinds{tagNull: Null, tagBool: Boolean, "!!int": Integer, tagFloat: Integer | Fraction, tagList: Array, tagMap: Object}[value.tag]
		kinds |= cmp.Or(kind, String)
		if kind&(Null|Array|Object) == 0 && (f.Enum == nil || slices.Contains(f.Enum, value.text)) {
			texts = append(texts, value.text)
		}
	}
	f.Enum = texts
	return kinds
}

func (r *reader) scalar(f *Form, n *node) {
	f.Format = cmp.Or(r.text(n.get("format")), f.Format)
	switch {
	case f.Format == Time:
		f.Encoding = Time
	case f.Format == "byte" || r.text(n.get("contentEncoding")) == Base64:
		f.Encoding = Base64
	case f.Format != "" && r.text(n.get("contentMediaType")) == "application/json":
		f.Encoding = Quoted + f.Format
	}
	f.Min, f.Max = max(f.Min, r.number(n.get("minimum"), f.Min)), min(f.Max, r.number(n.get("maximum"), f.Max))
	f.Keys = cmp.Or(r.text(r.at(n, "propertyNames").get("pattern")), f.Keys)
}

// bound gives a number the range of its format. An integer that names neither a format
// nor a wider bound is taken to fit 64 bits. A number with an integer's format is whole.
func (f *Form) bound() {
	if f.Sized() && f.Kinds != Any {
		f.Kinds &^= Fraction
	}
	least, most := f.Width()
	if f.Sized() && f.Min <= least && (f.Max == most || math.IsInf(f.Max, 0)) {
		f.Rules = slices.DeleteFunc(f.Rules, func(rule string) bool { return rule == "minimum" || rule == "maximum" })
	}
	if f.Sized() || math.IsInf(f.Min, 0) {
		f.Min = max(f.Min, least)
	}
	if f.Sized() || math.IsInf(f.Max, 0) {
		f.Max = min(f.Max, most)
	}
}

// Width returns the range of the machine type that a number's format names.
func (f *Form) Width() (least, most float64) {
	bits, sized := bitsOf(f.Format)
	switch {
	case f.Format == "float":
		return -math.MaxFloat32, math.MaxFloat32
	case sized && f.Format[0] == 'u':
		return 0, math.Ldexp(1, bits) - 1
	case sized || f.Kinds&Fraction == 0:
		return -math.Ldexp(1, bits-1), math.Ldexp(1, bits-1) - 1
	}
	return -math.MaxFloat64, math.MaxFloat64
}

// Sized reports whether the format is the name of a Go integer type, such as uint16.
func (f *Form) Sized() bool {
	_, sized := bitsOf(f.Format)
	return sized
}

func bitsOf(format string) (bits int, sized bool) {
	for _, bits := range []int{8, 16, 32, 64} {
		if strings.TrimPrefix(format, "u") == "int"+strconv.Itoa(bits) {
			return bits, true
		}
	}
	return 64, false
}

func (r *reader) array(f *Form, terms []*node) {
	var items []*node
	for _, n := range terms {
		if least := r.number(n.get("minItems"), -1); least == r.number(n.get("maxItems"), -2) {
			f.Length = int(least)
		}
		if item := n.get("items"); item != nil && item.tag == tagList {
			r.note(item, "items is a list, which makes a tuple; its members are read as any value")
		} else if item != nil {
			items = append(items, item)
		}
	}
	f.Items = r.shape(items...)
}

func (r *reader) object(f *Form, terms []*node) {
	var values []*node
	schemas, required := map[string][]*node{}, map[string]bool{}
	for _, n := range terms {
		if f.Properties == nil && n.get("properties") != nil {
			f.Properties = []Property{}
		}
		for name, schema := range r.entries(n, "properties") {
			if schemas[name] == nil {
				f.Properties = append(f.Properties, Property{Name: name, Doc: r.text(schema.get("description"))})
			}
			schemas[name] = append(schemas[name], schema)
		}
		if rest := n.get("additionalProperties"); rest != nil && rest.tag == tagBool {
			f.Closed = f.Closed || !r.flag(rest, true)
		} else if rest != nil {
			values = append(values, rest)
		}
	}
	for _, n := range terms {
		if flag := n.get("required"); flag != nil && flag.tag == tagBool {
			continue
		}
		for _, name := range r.list(n, "required") {
			if !required[r.text(name)] && schemas[name.text] == nil {
				r.note(name, "%q is required, but is not among the properties; it is read as any value", name.text)
				f.Properties = append(f.Properties, Property{Name: name.text})
			}
			required[name.text] = true
		}
	}
	for i := range f.Properties {
		p := &f.Properties[i]
		p.Required, p.Shape = required[p.Name], r.shape(schemas[p.Name]...)
	}
	if values != nil {
		f.Values = r.shape(values...)
	}
}
