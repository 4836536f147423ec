package asyncapi

import (
	"iter"
	"strconv"
	"strings"
)

// at follows keys, and the references on the way. It returns nil for what is absent.
func (r *reader) at(n *node, keys ...string) *node {
	n = r.deref(n)
	for _, key := range keys {
		if n != nil && n.tag != tagMap && n.tag != tagNull {
			r.fail(n, "expected a mapping here, in which to look for %s", key)
		}
		n = r.deref(n.get(key))
	}
	return n
}

func (r *reader) text(n *node) string {
	if n == nil {
		return ""
	}
	if n.tag == tagMap || n.tag == tagList {
		r.fail(n, "expected text here")
	}
	return n.text
}

// flag returns a boolean, or absent for one that is not there.
func (r *reader) flag(n *node, absent bool) bool {
	if n == nil {
		return absent
	}
	if n.tag != tagBool {
		r.fail(n, "expected true or false here, not %q", n.text)
	}
	return strings.EqualFold(n.text, "true")
}

func (r *reader) number(n *node, absent float64) float64 {
	if n == nil {
		return absent
	}
	value, err := strconv.ParseFloat(n.text, 64)
	if err != nil {
		r.fail(n, "expected a number here, not %q", n.text)
	}
	return value
}

func (r *reader) list(parent *node, key string) []*node {
	n := r.at(parent, key)
	if n == nil {
		return nil
	}
	if n.tag != tagList {
		r.fail(n, "%s must be a list", key)
	}
	return n.items
}

// entries yields the fields of a mapping in their order, with references not yet followed.
func (r *reader) entries(n *node, key string) iter.Seq2[string, *node] {
	return func(yield func(string, *node) bool) {
		mapping := r.at(n).get(key)
		if mapping == nil {
			return
		}
		if mapping.tag != tagMap {
			r.fail(mapping, "%s must be a mapping", key)
		}
		if ref := mapping.fields["$ref"]; ref != nil && ref.tag != tagMap { // a mapping is a property of that name
			mapping = r.deref(mapping)
		}
		for i := 0; mapping != nil && i < len(mapping.keys); i++ {
			if name := mapping.keys[i]; !yield(name, mapping.fields[name]) {
				return
			}
		}
	}
}
