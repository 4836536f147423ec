package framework

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/framework/driver"
)

// Schedule accepts an event that is to be published when it is due. It takes the place
// of any event that waits under the same name in the topic. A nil error means that it
// is durable. The name is text of 1 to 255 bytes.
//
// The event is published once, and never early. If it is overdue, as after a restart,
// that happens at once. It is checked now, as by [Publisher.Publish], and has the
// headers, the trace and the correlation of ctx.
//
// If ctx comes from a transactional handler, [Repository.UpdateTx] or [DB.Transact],
// the event is scheduled only if that transaction commits.
func (p *Publisher) Schedule(ctx context.Context, topic *Topic, name string, due time.Time, event Event) error {
	if err := p.checkSchedule(topic, name); err != nil {
		return fmt.Errorf("schedule: %w", err)
	}
	messages, err := topic.encode([]Event{event})
	if err == nil {
		err = p.engine.introduce(ctx, topic)
	}
	if err == nil {
		err = p.engine.schedule(ctx, name, due, messages[0])
	}
	if err != nil {
		return fmt.Errorf("schedule %q on %s: %w", name, topic.name, err)
	}
	return nil
}

// Unschedule cancels the event that waits under a name. It returns false if there is
// none, which is so once the event has been published: its handlers may be yet to run.
// It joins a transaction as [Publisher.Schedule] does.
func (p *Publisher) Unschedule(ctx context.Context, topic *Topic, name string) (found bool, err error) {
	if err := p.checkSchedule(topic, name); err != nil {
		return false, fmt.Errorf("unschedule: %w", err)
	}
	if err = p.engine.mayEmit(ctx); err == nil {
		found, err = p.engine.store.Unschedule(ctx, topic.name, name)
	}
	if err != nil {
		return false, fmt.Errorf("unschedule %q on %s: %w", name, topic.name, err)
	}
	return found, nil
}

func (p *Publisher) checkSchedule(topic *Topic, name string) error {
	if p.engine.store == nil {
		return errNoStore
	}
	if err := topic.check(); err != nil {
		return err
	}
	return checkID("name", name)
}

func (e *engine) schedule(ctx context.Context, name string, due time.Time, m driver.Message) error {
	if due.IsZero() || due.Year() > 9999 {
		return Permanent(errors.New("the due time is zero, or past the year 9999"))
	}
	// A store keeps microseconds, and rounding down would make the event early.
	due = e.rig.Clock.Adopt(due).Add(time.Microsecond - 1).Truncate(time.Microsecond)
	messages := []driver.Message{m}
	return e.emit(ctx, messages, func(ctx context.Context) error { return e.store.Schedule(ctx, name, due, messages[0]) })
}
