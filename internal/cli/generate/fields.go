package generate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/cli/console"
)

// field is one of a new event.
type field struct {
	name words
	// Kind is a predeclared type, or "time".
	Kind string
	List bool
}

// GoName returns the field's name in Go.
func (f field) GoName() string { return f.name.exported() }

// JSONName returns the field's name on the wire.
func (f field) JSONName() string { return f.name.snake() }

// parseFields reads NAME and NAME:TYPE.
func parseFields(specs []string) (parsed []field, err error) {
	kinds := []string{"string", "bool", "int", "int64", "float64", "time"}
	taken := []string{"EventType", "EventKey", "EventVersion", "RoutingKey", "Validate"}
	for _, spec := range specs {
		name, kind, _ := strings.Cut(strings.TrimSpace(spec), ":")
		var f field
		if f.name, err = parseName("a field", name); err != nil {
			return nil, err
		}
		f.Kind, f.List = strings.CutPrefix(strings.Replace(cmp.Or(kind, "string"), "time.Time", "time", 1), "[]")
		if !slices.Contains(kinds, f.Kind) {
			return nil, console.Usage.Errorf("the field %s cannot be of type %q; choose from %s, or a list such as []string", name, kind, strings.Join(kinds, ", "))
		}
		if slices.Contains(taken, f.GoName()) {
			return nil, console.Usage.Errorf("%q cannot name a field: %s is another field, or a method of events", name, f.GoName())
		}
		parsed, taken = append(parsed, f), append(taken, f.GoName())
	}
	return parsed, nil
}

// keyOf returns the Go name of the first string that is an id, or "".
func keyOf(members []field) string {
	for _, f := range members {
		if f.Kind == "string" && !f.List && f.name[len(f.name)-1] == "id" {
			return f.GoName()
		}
	}
	return ""
}

// sampleJSON returns the body of the event that [code.sampleEvent] spells.
func sampleJSON(members []field) string {
	var pairs []string
	for _, f := range members {
		value := "1"
		switch f.Kind {
		case "string":
			value = strconv.Quote(sampleText(split(f.GoName())))
		case "bool":
			value = "true"
		case "time":
			value = `"2030-01-02T03:04:05Z"`
		}
		if f.List {
			value = "[" + value + "]"
		}
		pairs = append(pairs, strconv.Quote(f.JSONName())+":"+value)
	}
	return "{" + strings.Join(pairs, ",") + "}"
}
