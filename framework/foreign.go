package framework

import (
	"errors"
	"reflect"

	"github.com/millrace/millrace/framework/driver"
)

// DefaultType makes a subscription take a message that names no type for an event like
// this one. Without it, and without a raw handler, such a message is poisoned.
func DefaultType(event Event) SubscribeOption {
	return withService(caller(), false, func(s *subscription, _ AppName) (err error) {
		if event == nil {
			return errors.New("DefaultType needs an event")
		}
		s.DefaultType, err = s.topic.nameOf(reflect.TypeOf(event))
		return err
	})
}

// KeyBy finds the key of a message that carries none, so that another program's messages
// keep their order. It must be quick, depend on nothing but the message, and not change
// that. A message for which it returns "" waits for no other.
//
// By default the key is the EventKey of the message's event, if that is [Keyed].
func KeyBy(key func(RawMessage) string) SubscribeOption {
	return setting(caller(), key != nil, "KeyBy needs a function", func(s *subscription) {
		s.Key = func(m driver.Message) string { return key(rawFrom(m)) }
	})
}

// findKeys gives a subscription without [KeyBy] the default.
func (s *subscription) findKeys() {
	keyed := map[string]bool{}
	for name, goType := range s.topic.types {
		if _, ok := withMethods(newEvent(goType)).(Keyed); ok {
			keyed[name] = true
		}
	}
	if s.Key != nil || len(keyed) == 0 || !s.Subscription.Ordered {
		return
	}
	s.Key = func(m driver.Message) string {
		if !keyed[m.Type] {
			return ""
		}
		pointer, err := s.topic.read(&m, m.Body)
		if err != nil {
			return "" // its attempt fails on the same
		}
		return withMethods(pointer).(Keyed).EventKey()
	}
}
