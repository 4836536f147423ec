package framework

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime/debug"
	"strconv"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/handling"
)

// answersAtOnce is how many requests of a procedure one process works on.
const answersAtOnce = 64

// Answer replies to a procedure's requests with a method of the service S, which fx
// provides. Replicas share the requests, and each runs up to 64 at once.
//
// An error's text goes to the caller, and nothing is retried or poisoned. If the process
// dies, another may get the same request while its deadline lasts.
func Answer[S, Request, Reply any](procedure *Procedure[Request, Reply], method func(S, context.Context, Request) (Reply, error)) fx.Option {
	return answer(caller(), procedure, method == nil, method)
}

// AnswerFunc is [Answer] for a function that needs no service.
func AnswerFunc[Request, Reply any](procedure *Procedure[Request, Reply], handle func(context.Context, Request) (Reply, error)) fx.Option {
	return answer(caller(), procedure, handle == nil, func(_ AppName, ctx context.Context, request Request) (Reply, error) { return handle(ctx, request) })
}

func answer[S, Request, Reply any](at site, p *Procedure[Request, Reply], missing bool, method func(S, context.Context, Request) (Reply, error)) fx.Option {
	if p == nil || missing {
		return fx.Error(at.errorf("Answer needs a procedure and a handler"))
	}
	return needing(at, func(e *engine, service S) error {
		if e.calls == nil {
			return at.wrap(errNoCalls)
		}
		if err := cmp.Or(p.err, e.claim("procedure "+p.name, at)); err != nil {
			return at.errorf("procedure %s: %w", p.name, err)
		}
		e.procedures = append(e.procedures, &answerer{p.name, reflect.TypeFor[Request](), reflect.TypeFor[Reply](),
			func(ctx context.Context, m driver.Message) (driver.Message, error) {
				var request Request
				if err := unpack(m, &request, p.untyped); err != nil {
					return m, err
				}
				reply, err := method(service, ctx, request)
				if err != nil {
					return m, err
				}
				return pack(&reply)
			}})
		return nil
	})
}

// answerer is a procedure as one app has wired it.
type answerer struct {
	name           string
	request, reply reflect.Type
	handle         func(context.Context, driver.Message) (driver.Message, error)
}

// run answers until ctx ends and the running handlers have finished.
func (a *answerer) run(ctx, handlers context.Context, e *engine) {
	_ = again.Until(ctx, e.log, "answer "+a.name, func() error { // ends only with ctx
		return e.calls.Answer(ctx, a.name, answersAtOnce, func(request driver.Message) driver.Message { return a.answer(handlers, e, request) })
	})
}

func (a *answerer) answer(ctx context.Context, e *engine, request driver.Message) (reply driver.Message) {
	timeout := callTimeout
	if ms, err := strconv.ParseUint(request.Headers[headerTimeout], 10, 32); err == nil {
		timeout = time.Duration(ms) * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(handling.With(ctx, &handling.Attempt{Subscription: a.name, Message: request, Number: 1}), timeout)
	defer cancel()
	ctx, end := e.telemetry.Answer(ctx, a.name, request)
	var err error
	defer func() {
		if value := recover(); value != nil {
			// The value and the stack are this service's own business.
			e.log.ErrorContext(ctx, "handler panicked", "procedure", a.name, "error", failure.Cause(fmt.Errorf("%v\n%s", value, debug.Stack())))
			err = errors.New("the handler panicked")
		}
		if end(err); err != nil {
			reply = driver.Message{}.WithHeaders(map[string]string{headerErrorKind: kindOf(err)})
			reply.Headers[headerError] = failure.Cause(err)
		}
	}()
	if reply, err = a.handle(ctx, request); err != nil {
		err = fmt.Errorf("%w", err) // which reads its text while a panic can be recovered
	} else if err = reply.CheckLimits(); err != nil {
		err = fmt.Errorf("the reply is %w", err)
	}
	return reply
}
