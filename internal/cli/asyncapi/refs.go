package asyncapi

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// maxHops ends a loop of references.
const maxHops = 100

// reader walks a document and the files that it refers to. It keeps the first error and
// goes on with empty values, so that its callers need check only once.
type reader struct {
	files map[string]*node
	forms map[string]*Form
	hops  int
	depth int
	notes []string
	err   error
}

func (r *reader) fail(at *node, format string, args ...any) {
	r.err = cmp.Or(r.err, at.errorf(format, args...))
}

func (r *reader) note(at *node, format string, args ...any) {
	r.notes = append(r.notes, at.errorf(format, args...).Error())
}

// apart keeps the notes and the error of one part of a document from the rest.
func (r *reader) apart(read func()) (notes []string, err error) {
	outerNotes, outerErr := r.notes, r.err
	r.notes, r.err = nil, nil
	read()
	if r.err != nil {
		clear(r.forms) // some are incomplete
	}
	notes, err, r.notes, r.err = r.notes, r.err, outerNotes, outerErr
	return notes, err
}

// deref returns what a node stands for, or nil after an error.
func (r *reader) deref(n *node) *node {
	if n == nil || n.fields["$ref"] == nil {
		return n
	}
	r.hops++
	defer func() { r.hops-- }()
	return r.deref(r.follow(n))
}

// follow takes one reference, whose target may be another.
func (r *reader) follow(n *node) *node {
	ref := n.fields["$ref"]
	file, fragment, _ := strings.Cut(ref.text, "#")
	switch {
	case r.err != nil:
		return nil
	case ref.tag != tagText:
		r.fail(ref, "$ref must be a string; in YAML, put quotes around one that starts with #")
	case r.hops > maxHops:
		r.fail(ref, "$ref %q leads in a circle", ref.text)
	case strings.Contains(file, ":") || strings.HasPrefix(file, "/"):
		r.fail(ref, "$ref %q is not a relative path, and nothing is fetched; save that file beside this one and refer to it by name", ref.text)
	case fragment != "" && fragment[0] != '/':
		r.fail(ref, "$ref %q is not a JSON pointer, which starts with #/", ref.text)
	}
	if r.err != nil {
		return nil
	}
	target, name := r.file(ref, unescape(file)), strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	for _, part := range strings.Split(unescape(fragment), "/")[1:] {
		name = strings.NewReplacer("~1", "/", "~0", "~").Replace(part)
		if target != nil && target.fields[name] == nil {
			target = r.deref(target)
		}
		target = target.child(name)
	}
	if target == nil {
		r.fail(ref, "$ref %q leads to nothing", ref.text)
		return nil
	}
	target.name = cmp.Or(target.name, name)
	return target
}

func (n *node) child(name string) *node {
	if i, err := strconv.Atoi(name); n != nil && err == nil && i >= 0 && i < len(n.items) {
		return n.items[i]
	}
	return n.get(name)
}

// unescape undoes the percent-encoding of a URI. A % that starts none stands for itself.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (r *reader) file(ref *node, relative string) *node {
	if relative == "" {
		return r.files[ref.file]
	}
	name := filepath.Join(filepath.Dir(ref.file), filepath.FromSlash(relative))
	if r.files[name] != nil {
		return r.files[name]
	}
	info, err := os.Stat(name)
	if err == nil && !info.Mode().IsRegular() {
		r.fail(ref, "$ref %q is not a plain file", ref.text)
		return nil
	}
	if r.files[name], err = load(name); err != nil {
		r.fail(ref, "$ref %q: %v", ref.text, err)
		delete(r.files, name)
	}
	return r.files[name]
}
