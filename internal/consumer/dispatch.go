package consumer

import (
	"bytes"
	"context"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/handling"
)

// dispatch hands the router what the gate lets through, until the drain begins.
func (s *shift) dispatch() {
	for {
		pass, ok := s.gate.Next(s.ctx)
		if !ok {
			return
		}
		a := &attempt{job: pass.Item, shift: s, pass: pass}
		a.Message, a.suspect = a.delivery.Message, a.delivery.Redelivered
		if a.excused != nil {
			a.Message = a.excused.On(a.Message)
		}
		if a.parked() && !s.loadHead(a) {
			continue
		}
		if a.probe, ok = s.breaker.Admit(s.ctx); !ok {
			a.outcome = postponed
			a.finish()
			continue
		}
		s.toRouter <- s.routerMessage(a)
	}
}

// loadHead reads a parked message, and reports whether it is still due. If not, it
// ends the attempt.
func (s *shift) loadHead(a *attempt) bool {
	var head driver.Head
	err := again.Until(s.ctx, s.log, "read a held message", func() (err error) {
		head, _, err = s.holds.First(s.ctx, a.slot.Line)
		return err
	})
	a.Message, a.suspect = head.Message, head.Due.Before(s.began)
	if err != nil || head.State != driver.Scheduled || s.clock.Until(head.Due) > 0 {
		a.finish()
		return false
	}
	return true
}

func (s *shift) routerMessage(a *attempt) *message.Message {
	m := a.Message
	a.Attempt = s.attempt(m, failure.RecordOf(m).Attempts+1)
	a.handler, a.untyped, m = s.handlerFor(m.Type), m.Type == "", a.Message
	a.Engine = a
	ctx := handling.With(s.handlers, &a.Attempt)
	if len(s.Middleware) == 0 && s.Fallback == nil {
		// No user code sees this message, so it needs no copies.
		msg := &message.Message{UUID: m.ID, Payload: m.Body}
		msg.SetContext(ctx)
		return msg
	}
	msg := message.NewMessageWithContext(ctx, m.ID, bytes.Clone(m.Body))
	envelope.Write(m, msg.Metadata.Set)
	return msg
}

// gated is the Watermill subscriber that the router reads. The router starts a
// goroutine per message with no order and no bound, so the gate comes first.
type gated struct {
	messages <-chan *message.Message
	close    func()
}

func (g gated) Subscribe(ctx context.Context, _ string) (<-chan *message.Message, error) {
	context.AfterFunc(ctx, g.close)
	return g.messages, nil
}

func (g gated) Close() error {
	g.close()
	return nil
}

// AddTo makes the consumer a handler of router. The handler ends when the router
// closes and stopped is closed, which says that [Consumer.Run] is not running.
func (c *Consumer) AddTo(router *message.Router, stopped <-chan struct{}) {
	source := gated{c.toRouter, sync.OnceFunc(func() {
		<-stopped
		close(c.toRouter)
	})}
	handler := router.AddConsumerHandler(c.Subscription.Queue(), c.Subscription.Topic, source, c.handle)
	handler.AddMiddleware(c.trace, c.settle, c.deduplicate, c.limitTime, recoverPanics)
	handler.AddMiddleware(c.Middleware...)
}
