package project

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/millrace/millrace/internal/cli/console"
)

// Topic is a variable of a package that holds a topic.
type Topic struct {
	// Kind is the name of its constructor, such as Fanout.
	Name, Kind string
	Package    *Package
	Variable   string
	// Call is that of the constructor.
	Call   *ast.CallExpr
	Events []Event
}

// Is reports whether object is the topic's variable.
func (t *Topic) Is(object types.Object) bool { return isNamed(object, t.Package.Path, t.Variable) }

// Routes reports whether a subscription to the topic needs routing keys.
func (t *Topic) Routes() bool { return t.Kind == "Direct" || t.Kind == "Wildcard" }

// Event is a Go type that a topic lists.
type Event struct {
	// Type is what its EventType method returns.
	Type  string
	Topic *Topic
	Go    *types.Named
	// Pointer is set if the topic lists it as a pointer.
	Pointer bool
}

// Is reports whether object is the event's Go type.
func (e Event) Is(object types.Object) bool {
	name, ok := object.(*types.TypeName)
	if !ok {
		return false
	}
	named, ok := types.Unalias(name.Type()).(*types.Named)
	return ok && isNamed(named.Obj(), e.Go.Obj().Pkg().Path(), e.Go.Obj().Name())
}

// Has reports whether the event or a pointer to it has a method.
func (e Event) Has(method string) bool { return methodOf(e.Go, method) != nil }

// FullName tells an event from one of the same type on another topic.
func (e Event) FullName() string { return e.Topic.Name + "/" + e.Type }

func isNamed(object types.Object, importPath, name string) bool {
	return object != nil && object.Pkg() != nil && object.Pkg().Path() == importPath && object.Name() == name
}

func methodOf(named *types.Named, name string) *types.Func {
	object, _, _ := types.LookupFieldOrMethod(named, true, nil, name)
	method, _ := object.(*types.Func)
	return method
}

// Topics returns those that the package declares.
func (p *Package) Topics() (topics []*Topic) {
	for variable, value := range p.variables() {
		if _, isCall := value.(*ast.CallExpr); !isCall {
			continue
		}
		for call, kind := range p.Calls(value, Framework, "Fanout", "Direct", "Wildcard", "WorkQueue") {
			// Only chained methods may stand between the variable and the constructor.
			if call.Pos() == value.Pos() && len(call.Args) > 0 {
				topics = append(topics, p.topic(variable, kind, call))
			}
		}
	}
	return topics
}

func (p *Package) topic(variable, kind string, call *ast.CallExpr) *Topic {
	topic := &Topic{Name: variable, Kind: kind, Package: p, Variable: variable, Call: call}
	if name, ok := p.Constant(call.Args[0]); ok {
		topic.Name = name
	}
	for _, arg := range call.Args[1:] {
		goType := types.Unalias(p.Info.TypeOf(arg))
		pointer, isPointer := goType.(*types.Pointer)
		if isPointer {
			goType = types.Unalias(pointer.Elem())
		}
		if named, ok := goType.(*types.Named); ok {
			if eventType, ok := p.project.eventType(named); ok {
				topic.Events = append(topic.Events, Event{Type: eventType, Topic: topic, Go: named, Pointer: isPointer})
			}
		}
	}
	return topic
}

// eventType returns the constant that a type's EventType method returns.
func (p *Project) eventType(named *types.Named) (string, bool) {
	method := methodOf(named, "EventType")
	if method == nil {
		return "", false
	}
	home, err := p.load(p.listed[method.Pkg().Path()])
	if err != nil {
		return "", false
	}
	decl := home.Func(method.Origin())
	if decl == nil || decl.Body == nil || len(decl.Body.List) == 0 {
		return "", false
	}
	last, ok := decl.Body.List[len(decl.Body.List)-1].(*ast.ReturnStmt)
	if !ok || len(last.Results) != 1 {
		return "", false
	}
	return home.Constant(last.Results[0])
}

// Topics returns those of the app, and of the packages that it imports.
func (p *Project) Topics() (topics []*Topic, err error) {
	all, err := p.packages()
	for _, loaded := range all {
		topics = append(topics, loaded.Topics()...)
	}
	return topics, err
}

// Events returns those of all [Project.Topics].
func (p *Project) Events() (events []Event, err error) {
	topics, err := p.Topics()
	for _, topic := range topics {
		events = append(events, topic.Events...)
	}
	return events, err
}

// FindEvents returns, once each, the events with some types or full names.
func (p *Project) FindEvents(names []string) (found []Event, err error) {
	all, err := p.Events()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		name = strings.TrimSpace(name)
		matches := slices.DeleteFunc(slices.Clone(all), func(e Event) bool { return e.Type != name && e.FullName() != name })
		if len(matches) == 0 {
			return nil, p.noEvent(name, all)
		}
		// Two packages may describe one topic. The first stands for both.
		if other := slices.IndexFunc(matches, func(e Event) bool { return e.FullName() != matches[0].FullName() }); other >= 0 {
			return nil, console.Usage.Errorf("%q is on more than one topic; write %s or %s", name, matches[0].FullName(), matches[other].FullName())
		}
		if !slices.Contains(found, matches[0]) {
			found = append(found, matches[0])
		}
	}
	return found, nil
}

func (p *Project) noEvent(name string, all []Event) error {
	for _, loaded := range p.loaded {
		for _, declared := range loaded.Types.Scope().Names() {
			object, _ := loaded.Types.Scope().Lookup(declared).(*types.TypeName)
			if object == nil {
				continue
			}
			if named, ok := object.Type().(*types.Named); ok {
				if eventType, ok := p.eventType(named); ok && eventType == name {
					return console.NotFound.Errorf("%s: no topic lists %s, the event %q; add it to a variable such as framework.Fanout(name, %s{})",
						p.positions.Position(object.Pos()), declared, name, declared)
				}
			}
		}
	}
	var known []string
	for _, event := range all {
		known = append(known, event.Type)
	}
	return notFound("event", name, known)
}

// notFound suggests the nearest of the known names, or lists them if none is near.
func notFound(noun, name string, known []string) error {
	if len(known) == 0 {
		return console.NotFound.Errorf("there is no %s %q, nor any other; add one with millrace new %[1]s", noun, name)
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	distance := func(other string) int {
		return levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(other))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(name)/3) {
		return console.NotFound.Errorf("there is no %s %q; did you mean %q?", noun, name, nearest)
	}
	return console.NotFound.Errorf("there is no %s %q; the app has %s", noun, name, strings.Join(known, ", "))
}

// CanUse returns why the package in a folder cannot name an event and its topic, or nil.
func (p *Project) CanUse(dir string, event Event) error {
	from := p.ImportPath(dir)
	home, err := p.load(p.listed[event.Go.Obj().Pkg().Path()])
	if err != nil {
		return err
	}
	for _, used := range []struct {
		name string
		in   *Package
	}{{event.Topic.Variable, event.Topic.Package}, {event.Go.Obj().Name(), home}} {
		err := p.CanImport(from, used.in)
		if err == nil && used.in.Path != from && !token.IsExported(used.name) {
			err = fmt.Errorf("%s does not export %s", used.in.Path, used.name)
		}
		if err != nil {
			return fmt.Errorf("cannot subscribe to %q: %w; a contract belongs in a package of its own, such as events", event.Type, err)
		}
	}
	return nil
}
