package asyncapi

import (
	"slices"
	"strings"
)

// The limits of a schema, past which reading it stops.
const (
	maxAlternatives = 256
	maxForms        = 100_000
	maxDepth        = 200
)

// choice is one way through the oneOf and anyOf of a schema.
type choice struct {
	// seen has every schema that a value must match, and terms those that say something.
	seen, terms []*node
	name        *string
}

// shape reads the schema of the values that match all the nodes.
func (r *reader) shape(nodes ...*node) (s Shape) {
	r.depth++
	defer func() { r.depth-- }()
	if len(nodes) > 0 && (r.depth > maxDepth || len(r.forms) > maxForms) {
		r.fail(nodes[0], "the schema is nested more than %d deep, or has more than %d parts", maxDepth, maxForms)
	}
	var choices []choice
	nullable := r.expand(nodes, choice{}, &choices)
	for _, c := range choices {
		if form := r.form(c); form.Kinds != 0 && !slices.Contains(s, form) {
			s = append(s, form)
		}
	}
	if len(s) == 0 && len(choices) > 0 && len(choices[0].terms) > 1 {
		r.fail(choices[0].terms[0], "no value can match this schema, since its parts demand different types")
	}
	if nullable && s.Kinds()&Null == 0 {
		if r.forms[tagNull] == nil {
			r.forms[tagNull] = &Form{Kinds: Null}
		}
		s = append(s, r.forms[tagNull])
	}
	return s
}

// expand adds a choice for each way through the pending schemas, and reports whether any
// of them has OpenAPI's nullable.
func (r *reader) expand(pending []*node, c choice, into *[]choice) (nullable bool) {
	var unions [][]*node
	for len(pending) > 0 && r.err == nil {
		n := pending[0]
		pending = pending[1:]
		nullable = nullable || r.flag(n.get("nullable"), false) || r.flag(n.get("x-nullable"), false)
		if n.fields["$ref"] != nil {
			if ignored := constraints(n); len(ignored) > 0 {
				r.note(n, "%s beside $ref is ignored, as AsyncAPI demands; use allOf to combine them", strings.Join(ignored, ", "))
			}
			// Each link of a chain may be nullable, so it is walked once it is known to end.
			if r.deref(n) != nil {
				pending = append([]*node{r.follow(n)}, pending...)
			}
			continue
		}
		if len(c.seen) > maxAlternatives {
			r.fail(n, "more than %d schemas are combined here", maxAlternatives)
		}
		if slices.Contains(c.seen, n) {
			continue
		}
		c.seen = append(slices.Clip(c.seen), n)
		var all []*node
		switch n.tag {
		case tagBool, tagNull:
		case tagMap:
			all = r.list(n, "allOf")
			unions = append(unions, r.list(n, "oneOf"), r.list(n, "anyOf"))
		default:
			r.fail(n, "a schema must be a mapping, such as {type: string}, and not %q", n.text)
		}
		says := len(constraints(n)) > 0 || n.tag == tagBool && !r.flag(n, true)
		if says {
			c.terms = append(slices.Clip(c.terms), n)
		}
		if c.name == nil && (says || len(all) > 1) {
			c.name = &n.name
		}
		pending = slices.Concat(all, pending)
	}
	return r.branch(unions, c, into) || nullable
}

func (r *reader) branch(unions [][]*node, c choice, into *[]choice) (nullable bool) {
	choices := []choice{c}
	for _, union := range unions {
		var next []choice
		for _, c := range choices {
			// A subtype may extend the base that lists it; the base then adds no choice.
			if len(union) == 0 || slices.ContainsFunc(union, func(n *node) bool { return slices.Contains(c.seen, r.deref(n)) }) {
				next = append(next, c)
				continue
			}
			for _, alternative := range union {
				nullable = r.expand([]*node{alternative}, c, &next) || nullable
				if len(next) > maxAlternatives {
					r.fail(alternative, "oneOf and anyOf give more than %d alternatives here", maxAlternatives)
				}
			}
		}
		choices = next
	}
	if r.err == nil {
		*into = append(*into, choices...)
	}
	return nullable
}

// constraints returns the keywords of a schema that limit its values.
func constraints(n *node) []string {
	return slices.DeleteFunc(slices.Clone(n.keys), func(key string) bool {
		return !isRule(key) && !isUnread(key) && !slices.Contains([]string{
			"type", "format", "contentEncoding", "contentMediaType", "items", "properties", "required", "additionalProperties", "propertyNames",
		}, key)
	})
}

func isRule(keyword string) bool {
	return slices.Contains([]string{
		"enum", "const", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "minLength", "maxLength",
		"minItems", "maxItems", "uniqueItems", "contains", "minProperties", "maxProperties",
	}, keyword)
}

// isUnread tells the keywords that can change a value's structure, and are not followed.
func isUnread(keyword string) bool {
	return slices.Contains([]string{
		"not", "if", "dependencies", "dependentSchemas", "dependentRequired", "patternProperties", "prefixItems", "discriminator",
	}, keyword)
}
