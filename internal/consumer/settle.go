package consumer

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/breaker"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/telemetry"
)

// settleGrace is how long a draining subscription tries to record an outcome.
const settleGrace = 3 * time.Second

// settle gives each attempt a durable outcome: handled, held behind a failed
// message, due for a retry, or poisoned. Failing that, the attempt is postponed.
func (c *Consumer) settle(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		a := attemptOf(ctx)
		_, a.err = next(msg)
		excused := c.breaker.Report(a.probe, a.result(), a.err)
		switch {
		case a.err == nil && a.admission.Handled:
			a.outcome = duplicate
		case a.err == nil && a.turnedAway():
			a.record(held, "park a message", a.park)
		case a.err == nil:
			a.outcome = handled
		case a.stopped() || excused && !a.ran:
			a.outcome = postponed
		case excused:
			a.excuse(ctx)
		default:
			a.fail(ctx)
		}
		return nil, nil
	}
}

// stopped reports whether a shutdown is what ended the attempt.
func (a *attempt) stopped() bool {
	return a.shift.handlers.Err() != nil || a.shift.ctx.Err() != nil && failure.IsOutage(a.err)
}

func (a *attempt) result() breaker.Result {
	switch {
	case a.err == nil && a.turnedAway(), a.err != nil && a.stopped():
		return breaker.Unknown
	case a.err == nil, failure.IsPermanent(a.err):
		return breaker.Reached
	case failure.IsOutage(a.err):
		return breaker.Outage
	case a.Number > 1:
		return breaker.FailedAgain
	default:
		return breaker.Failed
	}
}

// record makes an outcome durable, however long the store or the broker takes.
func (a *attempt) record(result outcome, what string, write func(context.Context) error) {
	a.outcome = postponed
	a.shift.novelty.hold(1)
	defer a.shift.novelty.hold(-1)
	if a.shift.persist(what, write) {
		a.outcome = result
		if result == poisoned {
			a.shift.burials.Wake()
		} else {
			a.shift.retries.Wake()
		}
	}
}

func (s *shift) persist(what string, write func(context.Context) error) bool {
	ctx, cancel := again.Linger(s.ctx, settleGrace)
	defer cancel()
	return again.Until(s.ctx, s.log, what, func() error { return write(ctx) }) == nil
}

func (a *attempt) park(ctx context.Context) error {
	if a.redriven {
		return a.shift.holds.SetHead(ctx, failure.Redrive(ctx, a.asReceived()))
	}
	return a.shift.holds.Park(ctx, a.asReceived())
}

// maxExcuses is how often a message may plead an outage while others get through.
// After that it is taken to be the one at fault.
const maxExcuses = 3

// excuse puts a failure down to an outage, and counts no attempt. An ordered probe is
// parked, so that its key is seen to be held and cannot fill the prefetch.
func (a *attempt) excuse(ctx context.Context) {
	s, last := a.shift, failure.RecordOf(a.Message)
	record := a.account(ctx, last.Attempts)
	if record.Excuses = last.Excuses; !last.At.IsZero() && s.breaker.ReachedSince(last.At) {
		record.Excuses++
	}
	m := record.On(a.asReceived())
	switch {
	case record.Excuses >= maxExcuses:
		a.fail(ctx)
	case s.Subscription.Ordered && (a.probe || a.parked()):
		// It sits out the next probe, which gives the others their turn.
		due := s.clock.Now().Add(2 * s.breaker.Wait())
		a.record(held, "park a message", func(ctx context.Context) error {
			return s.holds.SetHead(ctx, driver.Head{Message: m, State: driver.Scheduled, Due: due})
		})
	default:
		a.outcome, a.excused = postponed, &record
	}
}

func (a *attempt) account(ctx context.Context, attempts int) failure.Record {
	return failure.Record{Attempts: attempts, Cause: failure.Cause(a.err), At: time.Now(), TraceID: telemetry.TraceID(ctx), Redriven: failure.RecordOf(a.Message).Redriven}
}

// fail counts an attempt against the message. In an ordered subscription one
// write both schedules what comes next and holds the key.
func (a *attempt) fail(ctx context.Context) {
	s, sub, record := a.shift, a.shift.Subscription, a.account(ctx, a.Number)
	delay, retry := s.Retry.Next(a.Number, a.err)
	result, state := retried, driver.Scheduled
	if !retry {
		result, state, record.PoisonedFrom = poisoned, driver.Condemned, sub.Whole().Queue()
	}
	m := record.On(a.asReceived())
	log := s.log.With("id", m.ID, "type", m.Type, "key", m.Key, "attempt", a.Number, "error", record.Cause)
	if retry {
		log.WarnContext(ctx, "handler failed", "retry_in", delay.Round(time.Millisecond))
	} else {
		log.ErrorContext(ctx, "message poisoned", "queue", sub.PoisonQueue())
	}

	const what = "record a failed attempt"
	if due := s.clock.Now().Add(delay); sub.Ordered {
		a.record(result, what, func(ctx context.Context) error {
			return s.holds.SetHead(ctx, driver.Head{Message: m, State: state, Due: due})
		})
		return
	}
	// Nothing waits for this message, so a blocked broker need not hold a worker.
	a.outcome, a.handedOff = result, true
	if retry && s.shape.Broadcast {
		a.retryInMemory(m, delay)
		return
	}
	s.tally.handOffs.Add(1)
	s.tasks.Go(func() {
		defer s.tally.handOffs.Add(-1)
		defer s.tally.open.Add(-1)
		if s.persist(what, func(ctx context.Context) error {
			if retry {
				return s.env.Transport.Requeue(ctx, sub, delay, m)
			}
			return s.env.Transport.Poison(ctx, sub, m)
		}) {
			a.delivery.Ack()
		}
	})
}

// retryInMemory serves a broadcast, whose messages do not outlive the process anyway.
// The delivery stays open, so the prefetch bounds how many wait.
func (a *attempt) retryInMemory(m driver.Message, delay time.Duration) {
	s, due := a.shift, a.shift.clock.Now().Add(delay)
	d := a.delivery
	d.Message = m
	s.sleepers.Store(&due, nil)
	s.tasks.Go(func() {
		defer s.sleepers.Delete(&due)
		defer s.tally.open.Add(-1)
		for s.clock.Until(due) > 0 {
			if !s.clock.Sleep(s.ctx, s.clock.Until(due), nil) {
				return
			}
		}
		s.enqueue(d)
	})
}
