package consumer

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
)

// deduplicate keeps handled and held messages from the handler, and marks the
// others once they succeed.
func (c *Consumer) deduplicate(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		a := attemptOf(ctx)
		run := func() error {
			if c.Limiter != nil {
				if err := c.Limiter.Wait(a.shift.ctx); err != nil {
					return failure.Outage(err)
				}
			}
			return c.watch(ctx, a, func() error {
				_, err := next(msg)
				return err
			})
		}
		if c.inbox == nil {
			return nil, run()
		}
		transactional := a.handler != nil && a.handler.Transactional
		remembered := transactional || c.Subscription.Ordered
		// A transactional handler's own commit asks the inbox. Asking beforehand
		// matters only if something else runs first.
		if a.suspect || remembered && (!transactional || len(c.Middleware) > 0 || c.Limiter != nil) && !a.isNew() {
			if err := c.admit(ctx, a); err != nil {
				return nil, err
			}
		}

		var err error
		if !a.turnedAway() {
			err = run()
		}
		if err != nil && remembered && !a.admitted && !failure.IsOutage(err) {
			if err := c.admit(ctx, a); err != nil {
				return nil, err
			}
		}
		if err != nil && !a.turnedAway() && !a.marked {
			return nil, err
		}
		if !remembered || a.marked || a.turnedAway() && !a.parked() {
			return nil, nil
		}
		// The handler has had its effect, so only the mark is tried again, also when a
		// stop has run out of time.
		return nil, failure.Outage(again.Until(a.shift.ctx, c.log, "mark a message as handled", func() error {
			admission, err := c.commit(context.WithoutCancel(ctx), a, nil)
			if admission.Held { // by a replica that had not yet noticed the loss of its lock
				a.shift.novelty.hold(0)
			}
			return err
		}))
	}
}

func (a *attempt) isNew() bool {
	return !a.parked() && !a.redriven && a.shift.novelty.isNew(a.Message.ID)
}

func (c *Consumer) admit(ctx context.Context, a *attempt) (err error) {
	a.admission, err = c.inbox.Admit(ctx, a.Message)
	a.admitted = err == nil
	return failure.Outage(err)
}

func (c *Consumer) commit(ctx context.Context, a *attempt, fn driver.TxFunc) (driver.Admission, error) {
	if a.parked() {
		return c.inbox.HandleParked(ctx, a.Message, fn)
	}
	return c.inbox.Handle(ctx, a.Message, fn)
}
