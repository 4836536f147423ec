package consumer

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

// trace is the outermost middleware: an attempt begins and ends here.
func (c *Consumer) trace(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		growStack()
		a := attemptOf(msg.Context())
		// An attempt that a bug cuts short must not be taken for a success.
		a.outcome = postponed
		defer a.finish()
		ctx, span := c.env.Telemetry.Process(msg.Context(), c.Subscription, a.Message, a.Number)
		defer func() {
			if span.End(ctx, string(a.outcome), a.err); c.env.Observe != nil {
				c.env.Observe(ctx, string(a.outcome), a.err)
			}
		}()
		msg.SetContext(ctx)
		return next(msg)
	}
}

// growStack makes the router's new goroutine grow its stack once, while there is
// little to copy. Growing it step by step inside the JSON decoder takes a tenth of
// the time of an empty handler.
//
//go:noinline
func growStack() {
	var room [4 << 10]byte
	runtime.KeepAlive(&room)
}

// limitTime gives a plain handler its deadline. A transactional one gets it when
// its turn in the transaction comes, so that neighbours use up none of its time.
func (c *Consumer) limitTime(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) (produced []*message.Message, err error) {
		if a := attemptOf(msg.Context()); a.handler != nil && a.handler.Transactional {
			return next(msg)
		}
		err = c.within(msg.Context(), func(ctx context.Context) (err error) {
			msg.SetContext(ctx)
			produced, err = next(msg)
			return err
		})
		return produced, err
	}
}

// within runs fn under the attempt's timeout, and waits for it in any case: the
// next message of the key must not overlap it.
func (c *Consumer) within(ctx context.Context, fn func(context.Context) error) error {
	timed, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	err := fn(timed)
	if err != nil && timed.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("timed out after %s: %w", c.Timeout, err)
	}
	return err
}

// recoverPanics turns a panic, and Watermill's other ways to fail, into errors.
func recoverPanics(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) (_ []*message.Message, err error) {
		defer panicAsError(&err)
		produced, err := next(msg)
		if err != nil {
			return nil, err
		}
		if len(produced) > 0 {
			return nil, failure.Permanent(errors.New("a middleware returned messages, which go nowhere; publish them with framework.Publisher"))
		}
		select {
		case <-msg.Nacked():
			return nil, errors.New("the handler called Nack")
		default:
			return nil, nil
		}
	}
}

func panicAsError(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("panic: %v\n%s", value, debug.Stack())
	} else if *err != nil && !isSound(*err) {
		*err = fmt.Errorf("the handler returned a %T that panics when it is read, as a nil pointer does", *err)
	}
}

// isSound reports whether an error can be printed and unwrapped.
func isSound(err error) (sound bool) {
	defer func() { sound = recover() == nil }()
	_, _ = err.Error(), errors.Is(err, errRebuild)
	return true
}

// handle is the router's handler, inside all middleware.
func (c *Consumer) handle(msg *message.Message) error {
	ctx := msg.Context()
	a := attemptOf(ctx)
	switch {
	case a == nil:
		return errors.New("a middleware dropped the message's context; derive the new one from msg.Context()")
	case a.refusal != nil:
		return a.refusal
	case a.Message.Type == "" && a.handler == nil:
		return failure.Permanent(errors.New("the message has no event type; give the subscription a DefaultType or a raw handler"))
	case a.handler == nil && c.shape.Topic.Kind == driver.WorkQueue:
		return failure.Permanent(fmt.Errorf("the worker has no handler for %q", a.Message.Type))
	case a.handler == nil:
		return nil // it was set aside by a build that had a handler for it
	}
	if a.handler.Decode == nil {
		a.input.value[0] = msg
	} else if err := a.input.decode(a.handler, &a.Attempt, msg.Payload); err != nil {
		return err
	}
	if !a.handler.Transactional {
		a.ran = true
		return a.handler.Run(ctx, nil, a.input.value[:])
	}
	if a.marked {
		return nil // a middleware called again after a success
	}
	if a.handler.Batched && !a.suspect && a.Number == 1 {
		if admission, committed := c.batch(a); committed {
			a.admission, a.admitted, a.marked = admission, true, true
			return nil
		}
	}
	admission, err := c.transact(ctx, a)
	switch {
	case err == nil:
		a.admission, a.admitted, a.marked = admission, true, true
	case !a.ran && ctx.Err() == nil:
		return failure.Outage(err)
	}
	return err
}

// run calls a transactional handler, whose turn in the transaction has come.
func (c *Consumer) run(ctx context.Context, tx driver.Tx, handler *Handler, inputs []any) error {
	return c.within(ctx, func(ctx context.Context) (err error) {
		defer panicAsError(&err)
		return handler.Run(ctx, tx, inputs)
	})
}
