package frameworktest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/millrace/millrace/framework"
)

// Scenario is an aggregate with a past.
type Scenario[A any] struct {
	t     testing.TB
	state *A
	apply func(*A, framework.Event)
}

// Given returns the aggregate that some events have made. Each goes through JSON, as it
// does in a store, so a field that would be lost there is lost here.
func Given[A any, P interface {
	*A
	Apply(framework.Event)
}](t testing.TB, past ...framework.Event,
) *Scenario[A] {
	t.Helper()
	s := &Scenario[A]{t, new(A), func(state *A, event framework.Event) { P(state).Apply(event) }}
	s.replay(past)
	return s
}

func (s *Scenario[A]) replay(events []framework.Event) {
	s.t.Helper()
	for _, event := range events {
		s.apply(s.state, stored(s.t, event))
	}
}

// addressOf returns a pointer to a copy of an event, which has all its methods.
func addressOf(t testing.TB, event framework.Event) reflect.Value {
	t.Helper()
	value := reflect.Indirect(reflect.ValueOf(event))
	if !value.IsValid() {
		t.Fatal("an event is nil")
	}
	pointer := reflect.New(value.Type())
	pointer.Elem().Set(value)
	return pointer
}

// stored returns an event as a store gives it back.
func stored(t testing.TB, event framework.Event) framework.Event {
	t.Helper()
	given := addressOf(t, event)
	pointer := reflect.New(given.Type().Elem())
	body, err := json.Marshal(given.Interface())
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		err = decoder.Decode(pointer.Interface())
	}
	if err != nil {
		t.Fatalf("%s cannot be stored: %v", event.EventType(), err)
	}
	if event, ok := reflect.TypeAssert[framework.Event](pointer.Elem()); ok {
		return event
	}
	event, _ = reflect.TypeAssert[framework.Event](pointer)
	return event
}

// Outcome is what a command has decided. The test fails unless it calls a Then method.
type Outcome[A any] struct {
	scenario *Scenario[A]
	events   []framework.Event
	err      error
	checked  bool
}

// When runs a command, as [framework.Repository.Update] does: When((*Order).Pay).
func (s *Scenario[A]) When(decide func(*A) ([]framework.Event, error)) *Outcome[A] {
	s.t.Helper()
	o := &Outcome[A]{scenario: s}
	o.events, o.err = decide(s.state)
	s.t.Cleanup(func() {
		if s.t.Helper(); !o.checked {
			s.t.Error("When checks nothing by itself; follow it with Then or ThenError")
		}
	})
	return o
}

// State returns the aggregate as it stands.
func (s *Scenario[A]) State() *A { return s.state }

// Then expects exactly these events, or none, each of them valid. It applies them, so
// the scenario can go on with another command.
func (o *Outcome[A]) Then(want ...framework.Event) *Scenario[A] {
	t := o.scenario.t
	t.Helper()
	if o.checked = true; o.err != nil {
		t.Fatalf("the command failed: %v\nwant:%s", o.err, list(t, want))
	}
	if got, want := list(t, o.events), list(t, want); got != want {
		t.Fatalf("the command decided otherwise\ngot:%s\nwant:%s", got, want)
	}
	for _, event := range o.events {
		if valid, ok := addressOf(t, event).Interface().(interface{ Validate() error }); ok {
			if err := valid.Validate(); err != nil {
				t.Fatalf("the store would refuse the event: invalid %s: %v", event.EventType(), err)
			}
		}
	}
	o.scenario.replay(o.events)
	return o.scenario
}

// ThenError expects an error that wraps want.
func (o *Outcome[A]) ThenError(want error) *Scenario[A] {
	t := o.scenario.t
	t.Helper()
	if o.checked = true; o.err == nil {
		t.Fatalf("the command succeeded, with:%s\nwant the error: %v", list(t, o.events), want)
	} else if !errors.Is(o.err, want) {
		t.Fatalf("the command failed otherwise\ngot:  %v\nwant: %v", o.err, want)
	}
	return o.scenario
}

// list shows events as they are stored, so two lists are equal if a store would make them so.
func list(t testing.TB, events []framework.Event) string {
	t.Helper()
	if len(events) == 0 {
		return " no event"
	}
	var text strings.Builder
	for _, event := range events {
		event = stored(t, event)
		body, _ := json.Marshal(addressOf(t, event).Interface()) // it has just been through JSON
		fmt.Fprintf(&text, "\n  %s %T%s", event.EventType(), event, body)
	}
	return text.String()
}
