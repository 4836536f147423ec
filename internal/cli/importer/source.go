package importer

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

// Package is the Go form of a contract.
type Package struct {
	// Source is its one file. The contract's text is only in its strings and comments.
	Source string
	Topics []*Topic
	// Notes tell what was assumed or left out.
	Notes []string

	spell   func(string) string
	imports *source.Imports
	groups  map[string]*Topic
	taken   map[string]bool
	// types has the name of each shape that is declared, by its key.
	types map[string]string
	// open has the slices and maps that are being spelled.
	open map[string]bool
	// nilable has the named slices and maps.
	nilable      map[string]bool
	declarations []string
}

// Import makes the package events from the messages named in on, or from all. spell turns
// ASCII text into the words of an exported name.
func Import(contract *asyncapi.Contract, on []string, imports *source.Imports, spell func(string) string) (*Package, error) {
	p := &Package{
		spell: spell, imports: imports,
		groups: map[string]*Topic{}, taken: map[string]bool{}, types: map[string]string{}, open: map[string]bool{}, nilable: map[string]bool{},
	}
	if err := p.plan(contract, on); err != nil {
		return nil, err
	}
	text := comment("Package events is the contract of "+strconv.Quote(contract.Title)+", from its AsyncAPI file.", "") + "package events\n"
	for _, topic := range p.Topics {
		declaration, err := p.topic(topic)
		if err != nil {
			return nil, err
		}
		text += "\n" + declaration
	}
	var err error
	p.Source, err = imports.Finish("events.go", text+"\n"+strings.Join(p.declarations, "\n"))
	return p, err
}

func (p *Package) note(format string, args ...any) { p.notes([]string{fmt.Sprintf(format, args...)}) }

func (p *Package) notes(notes []string) {
	for _, note := range notes {
		if !slices.Contains(p.Notes, note) {
			p.Notes = append(p.Notes, note)
		}
	}
}

func (p *Package) framework() string { return p.imports.Qualifier(project.Framework, "framework") }

func (p *Package) topic(t *Topic) (string, error) {
	switch {
	case len(p.Topics) == 1:
		t.Variable = p.declare("Topic")
	case len(t.offered) == 1 && t.Keys != nil:
		t.Variable = p.declare(p.name(t.offered[0], "Event") + "Topic")
	default:
		t.Variable = p.declare(p.name(t.shape.Name, "Their") + "Topic")
	}
	args := []string{strconv.Quote(t.shape.Name)}
	for _, m := range t.messages {
		name, upcasts, err := p.event(m)
		if err != nil {
			return "", fmt.Errorf("message %q: %w", m.Type, err)
		}
		args = append(append(args, name), upcasts...)
		if len(t.offered) == 1 && !m.Typed {
			t.Default = name
		}
	}
	constructor := map[driver.Kind]string{driver.Fanout: "Fanout", driver.Direct: "Direct", driver.Wildcard: "Wildcard", driver.WorkQueue: "WorkQueue"}[t.shape.Kind]
	list := strings.Join(args, ", ")
	if len(list) > 60 {
		list = strings.Join(args, ",\n") + ",\n"
	}
	return fmt.Sprintf("%svar %s = %s%s(%s)%s%s\n",
		comment(t.Variable+" is on the "+asyncapi.Channel{Topic: t.shape}.Place()+".", ""), t.Variable, p.framework(), constructor, list,
		p.with("Exchange", t.shape.Exchange.Name, t.shape.Exchange.Existing, t.shape.Exchange.Transient),
		p.with("Queue", t.shape.Queue.Name, t.shape.Queue.Existing, false)), nil
}

// with returns the call that describes an exchange or a queue, unless that is the usual one.
func (p *Package) with(what, name string, existing, transient bool) string {
	var fields []string
	if name != "" {
		fields = append(fields, "Name: "+strconv.Quote(name))
	}
	if existing {
		fields = append(fields, "Existing: true")
	}
	if transient {
		fields = append(fields, "Transient: true")
	}
	if fields == nil {
		return ""
	}
	return fmt.Sprintf(".\nWith%s(%s%[1]s{%[3]s})", what, p.framework(), strings.Join(fields, ", "))
}

// event declares each version of a message. It returns a zero value of the last, and the
// Upcasts that lead to it.
func (p *Package) event(m asyncapi.Message) (zero string, upcasts []string, err error) {
	key := fmt.Sprint("event ", m.Type, m.Payload.Key(), m.Version)
	if known := p.types[key]; known != "" && m.Version == 1 {
		return known, nil, nil
	}
	newer := ""
	for version := m.Version; version >= 1; version-- {
		wish, payload, doc := p.name(m.Type, "Event"), m.Payload, m.Doc
		if version < m.Version {
			if version > len(m.Earlier) {
				return "", nil, fmt.Errorf("it has version %d, and the file lacks the schema of version %d", m.Version, version)
			}
			wish, payload, doc = fmt.Sprint(wish, "V", version), m.Earlier[version-1], "This is an earlier version."
		}
		name := p.declare(wish)
		value, err := p.root(name, m.Type, doc, version, payload)
		if err != nil {
			return "", nil, err
		}
		if newer == "" {
			zero, p.types[key] = value, value
		} else {
			upcasts = append(upcasts, p.upcast(name, newer))
		}
		newer = name
	}
	return zero, upcasts, nil
}

// root declares the type of a message's body, and returns its zero value.
func (p *Package) root(name, eventType, doc string, version int, payload asyncapi.Shape) (zero string, err error) {
	at, body := p.reserve(), payload.Only(^asyncapi.Null)
	underlying, zero := "", name+"{}"
	switch kinds := body.Kinds() &^ asyncapi.Null; {
	case kinds == asyncapi.Any&^asyncapi.Null:
		p.note("the file does not describe the payload of %q, so its type has no fields, and takes any JSON object", eventType)
		underlying = "struct{}"
	case kinds == asyncapi.Object && isStruct(body):
		if own := p.name(body[0].Name, name); own == name && p.types[body.Key()] == "" {
			p.types[body.Key()] = name
		}
		underlying = p.structure(name, body, "EventType", "EventVersion")
	default:
		if underlying = p.plain(name+"Value", body); underlying == "any" || underlying == "time.Time" {
			return "", fmt.Errorf("its payload is %s, which no Go event can be", body)
		}
		scalars := map[asyncapi.Kinds]string{asyncapi.Boolean: "false", asyncapi.Integer: "0", asyncapi.Integer | asyncapi.Fraction: "0", asyncapi.String: `""`}
		if value := scalars[kinds]; value != "" {
			zero = name + "(" + value + ")"
		}
	}
	text := fmt.Sprintf("%stype %s %s\n\n// EventType implements [framework.Event].\nfunc (%[2]s) EventType() string { return %[4]q }\n",
		comment(name+" is the event "+strconv.Quote(eventType)+".", doc), name, underlying, eventType)
	if version > 1 {
		text += fmt.Sprintf("\n// EventVersion implements [framework.Versioned].\nfunc (%s) EventVersion() int { return %d }\n", name, version)
	}
	p.declarations[at] = text
	return zero, nil
}

// upcast declares a conversion that refuses, since no schema tells how to convert.
func (p *Package) upcast(from, to string) string {
	name := p.declare("upcast" + from)
	p.note("write %s in events/events.go; until then, events of that earlier version are poisoned", name)
	p.declarations = append(p.declarations, fmt.Sprintf(
		"// %s is yours to write. Its error poisons an event, which can be redriven later.\nfunc %[1]s(%s) (next %s, err error) {\nreturn next, %sNew(%q)\n}\n",
		name, from, to, p.imports.Qualifier("errors", "errors"), name+" is not written yet"))
	return p.framework() + "Upcast(" + name + ")"
}

// reserve keeps a place for a declaration, before those of its parts.
func (p *Package) reserve() int {
	p.declarations = append(p.declarations, "")
	return len(p.declarations) - 1
}
