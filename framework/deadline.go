package framework

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

// OnDeadline is the step of a [Process] that runs when the deadline of that name, from
// [Instance.SetDeadline], is due. It runs once for each time that the deadline is set,
// unless that is cancelled or replaced first.
//
// Deadlines come through the queue millrace.process.NAME.deadlines, with their names as
// event types. A name has up to 100 letters, digits, dots, dashes and underscores.
func OnDeadline[S, P any](name string, method func(S, context.Context, *Instance[P]) error) ProcessOption {
	at := caller()
	return stepOption{at, reflect.TypeFor[P](), func(p *process) error {
		if err := checkName(name, "._-"); err != nil {
			return fmt.Errorf("deadline %q: %w", name, err)
		}
		if p.deadlines.types[name] != nil {
			return fmt.Errorf("it has two handlers for the deadline %q", name)
		}
		p.deadlines.types[name] = reflect.TypeFor[deadline]()
		p.handlers[p.deadlines] = append(p.handlers[p.deadlines], withService(at, method == nil, func(sub *subscription, service S) error {
			return sub.setHandler(name, handlerOf(p.deadlines, true, func(ctx context.Context, _ Tx, d deadline) error {
				return runStep(ctx, sub.engine, p, d.Key, func(instance *Instance[P]) error {
					if token, set := instance.record.Deadlines[name]; !set || token != d.Token {
						return nil
					}
					delete(instance.record.Deadlines, name)
					return method(service, ctx, instance)
				})
			}))
		}))
		return nil
	}}
}

// deadline is the scheduled event behind a deadline. It counts only while its instance
// has the same token, since it cannot be taken back once it has been published.
type deadline struct {
	Key   string `json:"key"`
	Token string `json:"token"`
}

func newDeadlineTopic(process string) *Topic { return newTopic(reservedPrefix + "process." + process) }

// unknownDeadline retries what only another build of the process has a handler for.
func unknownDeadline(at site) SubscribeOption {
	return withService(at, false, func(sub *subscription, _ AppName) error {
		return sub.setFallback(func(msg *message.Message) error {
			return fmt.Errorf("this build has no OnDeadline for %q; deploy one that has", msg.Metadata[envelope.Type])
		})
	})
}

// moveDeadlines carries out a step's changes, in the timetable and in record.
func (p *process) moveDeadlines(ctx context.Context, e *engine, key string, record *instanceRecord, changes map[string]*time.Time) error {
	for name := range changes {
		if p.deadlines.types[name] == nil {
			return Permanent(fmt.Errorf("process %s has no OnDeadline for %q", p.name, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(record.Deadlines)) {
		if due, changed := changes[name]; record.Finished || changed && due == nil {
			delete(record.Deadlines, name)
			if _, err := e.store.Unschedule(ctx, p.deadlines.name, name+"/"+key); err != nil {
				return err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		if due := changes[name]; due != nil && !record.Finished {
			if err := p.setDeadline(ctx, e, key, record, name, *due); err != nil {
				return fmt.Errorf("set the deadline %q: %w", name, err)
			}
		}
	}
	return nil
}

func (p *process) setDeadline(ctx context.Context, e *engine, key string, record *instanceRecord, name string, due time.Time) error {
	d := deadline{Key: key, Token: envelope.NewID()}
	body, err := json.Marshal(d)
	if err != nil {
		return err
	}
	if record.Deadlines == nil {
		record.Deadlines = map[string]string{}
	}
	record.Deadlines[name] = d.Token
	return e.schedule(ctx, name+"/"+key, due, driver.Message{ID: d.Token, Topic: p.deadlines.name, Type: name, Key: key, Body: body})
}
