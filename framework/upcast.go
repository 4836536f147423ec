package framework

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/millrace/millrace/framework/driver"
)

// headerEventVersion is left out for version 1. It is stored, so it never changes.
const headerEventVersion = "millrace-event-version"

var errNewerVersion = errors.New("deploy a newer build")

// Upcast stands for an old version of an event in the list that [Fanout] takes:
//
//	Fanout("orders", Placed{}, Upcast(placedV1ToV2), Upcast(placedV2ToV3))
//
// Old and New have the same EventType, and the EventVersion of New is the next. Stored
// events never change. Each is decoded as the version that it was written in and goes
// up the chain whenever it is loaded, delivered or replayed, so Apply and handlers know
// only the current type.
//
// convert must depend on nothing but its argument. Its error fails a load, and poisons
// a delivery.
func Upcast[Old, New Event](convert func(Old) (New, error)) Event {
	u := upcaster{at: caller(), from: reflect.TypeFor[Old](), to: reflect.TypeFor[New]()}
	if convert != nil {
		u.convert = func(old any) (any, error) {
			next, err := convert(*old.(*Old))
			return &next, err
		}
	}
	return u
}

type upcaster struct {
	at       site
	from, to reflect.Type
	// convert takes a pointer to a from, and returns a pointer to a to.
	convert func(any) (any, error)
}

// EventType only lets an upcaster stand among events.
func (upcaster) EventType() string { return "" }

func (u upcaster) errorf(format string, args ...any) error {
	return u.at.errorf("Upcast from %s to %s: %s", u.from, u.to, fmt.Sprintf(format, args...))
}

func (u upcaster) check() error {
	for _, goType := range []reflect.Type{u.from, u.to} {
		if kind := goType.Kind(); kind == reflect.Pointer || kind == reflect.Interface {
			return u.errorf("it must take and return events as values")
		}
	}
	switch from, to := versionOf(u.from), versionOf(u.to); {
	case u.convert == nil:
		return u.errorf("the function is nil")
	case eventTypeOf(u.from) != eventTypeOf(u.to):
		return u.errorf("they must have one EventType, not %q and %q", eventTypeOf(u.from), eventTypeOf(u.to))
	case from < 1 || to != from+1:
		return u.errorf("it must lead from one EventVersion to the next, not from %d to %d", from, to)
	}
	return nil
}

func eventTypeOf(goType reflect.Type) string {
	return reflect.Zero(goType).Interface().(Event).EventType()
}

func versionOf(goType reflect.Type) int {
	if versioned, ok := withMethods(newEvent(goType)).(Versioned); ok {
		return versioned.EventVersion()
	}
	return 1
}

// link puts upcasters into chains that lead from version 1 to each of the topic's types.
func (t *Topic) link(upcasters []upcaster) error {
	for i, u := range upcasters {
		if err := u.check(); err != nil {
			return err
		}
		for _, other := range upcasters[:i] {
			if eventTypeOf(other.from) == eventTypeOf(u.from) && versionOf(other.from) == versionOf(u.from) {
				return u.errorf("version %d of %s has an Upcast already, at %s", versionOf(u.from), eventTypeOf(u.from), other.at)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.types)) {
		goType := t.types[name]
		if versionOf(goType) < 1 {
			return fmt.Errorf("the EventVersion of %s must be 1 or more", goType)
		}
		for versionOf(goType) > 1 {
			i := slices.IndexFunc(upcasters, func(u upcaster) bool { return u.to == goType })
			if i < 0 {
				return fmt.Errorf("%s needs an Upcast from version %d to %s", name, versionOf(goType)-1, goType)
			}
			t.chains[name] = slices.Insert(t.chains[name], 0, upcasters[i])
			goType = upcasters[i].from
			upcasters = slices.Delete(upcasters, i, i+1)
		}
	}
	if len(upcasters) > 0 {
		return upcasters[0].errorf("it leads to no event of topic %s; list the newest version", t.name)
	}
	return nil
}

// upcastersFor returns the steps from a message's version to the current one.
func (t *Topic) upcastersFor(m *driver.Message) ([]upcaster, error) {
	chain := t.chains[m.Type]
	text, ok := m.Headers[headerEventVersion]
	if !ok {
		return chain, nil
	}
	switch version, err := strconv.Atoi(text); {
	case err != nil || version < 1:
		return nil, fmt.Errorf("%s has %.40q in the header %s, which is no version", m.Type, text, headerEventVersion)
	case version-1 > len(chain):
		return nil, fmt.Errorf("%s has version %d, and this build knows it only up to version %d; %w", m.Type, version, len(chain)+1, errNewerVersion)
	default:
		return chain[version-1:], nil
	}
}
