package compat

import (
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/cli/asyncapi"
)

// fit finds the values that a writer may write and a reader cannot take.
type fit struct {
	direction
	at Finding
	// seen ends recursion, and reports a type that several fields share once.
	seen  map[[2]string]bool
	found Report
}

func (r *Report) payload(at Finding, saved, today asyncapi.Shape, d direction) {
	f := &fit{direction: d, at: at, seen: map[[2]string]bool{}}
	switch {
	case d.appWrites():
		f.shape("", today, saved)
	case d == consumed && saved.Kinds()|asyncapi.Null == asyncapi.Any:
		f.report(Warning, "", "the contract does not describe the payload", "it is not compared")
	default: // an event is never null
		f.shape("", saved.Only(^asyncapi.Null), today)
	}
	for _, finding := range f.found.Findings {
		r.add(finding)
	}
}

func (f *fit) breaks(path, change string) { f.report(Breaking, path, change, f.effect()) }

func (f *fit) report(severity Severity, path, change, effect string) {
	finding := f.at.with(change, effect)
	finding.Severity, finding.Field = severity, strings.TrimPrefix(path, ".")
	f.found.add(finding)
}

func (f *fit) shape(path string, writer, reader asyncapi.Shape) { f.value(path, writer, reader, 0) }

// value is shape for a reader that also takes the kinds in spare.
func (f *fit) value(path string, writer, reader asyncapi.Shape, spare asyncapi.Kinds) {
	if reader.Kinds() == asyncapi.Any && len(reader) == 1 && reader[0].Where == "" {
		return
	}
	if writer.Kinds()&^(reader.Kinds()|spare) != 0 || !scalarsFit(writer, reader) {
		f.breaks(path, f.differs(writer, reader))
		if writer.Kinds()&^(reader.Kinds()|asyncapi.Null) != 0 {
			return
		}
	}
	for _, form := range reader.Only(writer.Kinds()) {
		if f.direction == accepted && len(form.Rules) > 0 {
			f.report(Warning, path, "the contract also has "+strings.Join(form.Rules, ", "), "Go's types do not enforce that; a Validate method can")
		}
	}
	const nested = asyncapi.Array | asyncapi.Object
	key := [2]string{writer.Only(nested).Key(), reader.Only(nested).Key()}
	if f.seen[key] {
		return
	}
	f.seen[key] = true
	if arrays := writer.Only(asyncapi.Array); len(arrays) > 0 {
		f.either(reader.Only(asyncapi.Array), func(f *fit, form *asyncapi.Form) {
			f.shape(path+"[]", arrays.Join(func(a *asyncapi.Form) asyncapi.Shape { return a.Items }), form.Items)
		})
	}
	if objects := writer.Only(asyncapi.Object); len(objects) > 0 {
		f.either(reader.Only(asyncapi.Object), func(f *fit, form *asyncapi.Form) { f.object(path, objects, form) })
	}
}

// either keeps the findings of the reader's alternative that fits best.
func (f *fit) either(forms asyncapi.Shape, try func(*fit, *asyncapi.Form)) {
	if len(forms) == 1 {
		try(f, forms[0])
		return
	}
	var best *fit
	for _, form := range forms {
		trial := &fit{direction: f.direction, at: f.at, seen: maps.Clone(f.seen)}
		if try(trial, form); best == nil || trial.found.Count(Breaking) < best.found.Count(Breaking) {
			best = trial
		}
	}
	if best != nil {
		f.found.Findings = append(f.found.Findings, best.found.Findings...)
	}
}

// scalarsFit reports whether each range, encoding, length and key of the writer has room
// in the reader.
func scalarsFit(writer, reader asyncapi.Shape) bool {
	for _, w := range writer {
		for _, kind := range []asyncapi.Kinds{asyncapi.Integer | asyncapi.Fraction, asyncapi.String, asyncapi.Array, asyncapi.Object} {
			if w.Kinds&kind != 0 && !slices.ContainsFunc(reader.Only(kind), func(r *asyncapi.Form) bool { return holds(r, w, kind) }) {
				return false
			}
		}
	}
	return true
}

func holds(r, w *asyncapi.Form, kind asyncapi.Kinds) bool {
	switch kind {
	case asyncapi.String:
		return r.Encoding == "" || r.Encoding == w.Encoding
	case asyncapi.Array:
		return r.Length < 0 || r.Length == w.Length
	case asyncapi.Object:
		return r.Keys == "" || r.Keys == w.Keys
	}
	least, most := r.Width()
	return min(least, r.Min) <= w.Min && w.Max <= max(most, r.Max)
}

func (f *fit) object(path string, writer asyncapi.Shape, reader *asyncapi.Form) {
	written := writer.Properties()
	values := writer.Join(func(o *asyncapi.Form) asyncapi.Shape { return o.Values })
	if written == nil && values != nil && reader.Properties != nil && f.direction != consumed && f.direction != accepted {
		f.breaks(path, f.differs(writer, asyncapi.Shape{reader}))
		return
	}
	for _, r := range reader.Properties {
		i := slices.IndexFunc(written, func(w asyncapi.Property) bool { return w.Name == r.Name })
		if i < 0 {
			f.missing(path+"."+r.Name, r)
			continue
		}
		f.property(path+"."+r.Name, written[i], r)
		written = slices.Delete(written, i, i+1)
	}
	for _, w := range written {
		switch at := path + "." + w.Name; {
		case reader.Values != nil:
			f.shape(at, w.Shape, reader.Values)
		case reader.Closed:
			f.breaks(at, "the contract forbids fields that it does not list")
		case f.direction == upcast || f.direction == requested:
			f.report(Breaking, at, "the field was removed", "what was sent in it is lost")
		}
	}
	if values != nil && reader.Values != nil {
		f.shape(path+".*", values, reader.Values)
	}
}

// missing judges a field that the reader has and the writer lacks.
func (f *fit) missing(path string, r asyncapi.Property) {
	switch {
	case f.direction == consumed:
		f.report(Breaking, path, "the field is not in the contract", "the app always reads it as empty")
	case f.direction == accepted && r.Required:
		f.breaks(path, "the field is required, and the app does not send it")
	case f.direction == promised || f.direction == replied:
		f.report(Breaking, path, "the field was removed or renamed", "those who read it get nothing")
	}
}

func (f *fit) property(path string, w, r asyncapi.Property) {
	switch {
	case w.Required || !r.Required:
	case f.appWrites():
		f.breaks(path, f.differs("optional", "required"))
	case f.direction == consumed && r.Shape.Kinds()&asyncapi.Null == 0:
		f.report(Warning, path, f.differs("optional", "required"), "the app cannot tell its absence from its zero value")
	}
	// To a Go field that may be absent, null is the same as absence.
	if !f.appWrites() && !r.Required {
		f.value(path, w.Shape, r.Shape, asyncapi.Null)
	} else {
		f.shape(path, w.Shape, r.Shape)
	}
}
