package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/handling"
)

// bulkTime is how long one transaction of a catch-up keeps taking events.
const bulkTime = 100 * time.Millisecond

// mayBulk reports whether history can skip the router and the inbox: all the work
// is in the store, and nothing is owed to each single message.
func (c *Consumer) mayBulk() bool {
	for _, handler := range c.Handlers {
		if !handler.Transactional {
			return false
		}
	}
	return c.Fallback == nil && len(c.Middleware) == 0 && c.Limiter == nil && c.Subscription.Part.Of == 0
}

// bulk handles a prefix of a page of history in one transaction.
func (c *Consumer) bulk(messages []driver.Message, commit func(context.Context, int) error) (err error) {
	done := 0
	traced, span := c.env.Telemetry.ProcessMany(c.handlers, c.Subscription)
	defer func() { span.EndMany(traced, done, err) }()
	defer panicAsError(&err)
	type step struct {
		handling.Attempt
		index   int
		handler *Handler
		input   input
	}
	steps := make([]step, 0, len(messages))
	for i, m := range messages {
		if handler := c.handlerFor(m.Type); handler != nil && c.wants(m) {
			if m.Key, err = c.KeyOf(m); err != nil {
				return err
			}
			steps = append(steps, step{Attempt: c.attempt(m, 1), index: i, handler: handler})
			s := &steps[len(steps)-1]
			if err := s.input.decode(handler, &s.Attempt, m.Body); err != nil {
				return err
			}
		} else if c.wants(m) {
			return errors.New("a message has to be poisoned")
		}
	}

	return c.env.Store.Transact(traced, func(ctx context.Context, tx driver.Tx) error {
		held, err := c.holds.List(ctx, "", 1)
		if err != nil {
			return err
		}
		done = len(messages)
		began := time.Now()
		err = c.within(ctx, func(ctx context.Context) (err error) {
			defer panicAsError(&err)
			var inputs []any
			for i := range steps {
				s := &steps[i]
				if parked, err := c.parkIfHeld(ctx, s.Message, len(held) > 0); err != nil {
					return err
				} else if !parked {
					if inputs, err = s.input.appendTo(inputs); err != nil {
						return err
					}
				}
				if len(inputs) == 0 || s.handler.Batched && i+1 < len(steps) && steps[i+1].handler == s.handler {
					continue
				}
				attempt := &s.Attempt
				if s.handler.Batched {
					attempt = new(c.attempt(driver.Message{}, 1))
				}
				if err := s.handler.Run(handling.With(ctx, attempt), tx, inputs); err != nil {
					return err
				}
				if inputs = inputs[:0]; time.Since(began) > min(bulkTime, c.Timeout/10) {
					done = s.index + 1
					break
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		return commit(ctx, done)
	})
}

func (c *Consumer) parkIfHeld(ctx context.Context, m driver.Message, anyHeld bool) (bool, error) {
	if !anyHeld {
		return false, nil
	}
	_, held, err := c.holds.First(ctx, m.Line())
	if err == nil && held {
		err = c.holds.Park(ctx, m)
	}
	return held, err
}
