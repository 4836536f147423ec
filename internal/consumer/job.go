package consumer

import (
	"cmp"
	"context"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/handling"
	"github.com/millrace/millrace/internal/ordering"
	"github.com/millrace/millrace/internal/telemetry"
)

// job is a message in the gate: a delivery, or the head of a held line.
type job struct {
	delivery driver.Delivery
	slot     driver.Slot
	redriven bool
	// anonymous means that the message came without an id, and has a new one each time.
	anonymous bool
	// refusal, if set, is why the message cannot be handled.
	refusal error
	// alone keeps it out of other messages' transactions.
	alone bool
	// excused is the account of its last failure, if that is stored nowhere.
	excused *failure.Record
}

func (j *job) parked() bool { return j.slot.Position != 0 }

// outcome is what became of an attempt. Its text is a metric label.
type outcome string

const (
	handled   outcome = telemetry.Handled
	duplicate outcome = "duplicate"
	held      outcome = "held"
	retried   outcome = "retried"
	poisoned  outcome = telemetry.Poisoned
	// postponed used up no attempt, and runs again soon.
	postponed outcome = "postponed"
)

// attempt is one pass of a job through the router.
type attempt struct {
	handling.Attempt
	*job
	shift   *shift
	pass    ordering.Pass[*job]
	handler *Handler // nil if no handler takes the message
	probe   bool
	// untyped means that the type of Message is only the subscription's default.
	untyped bool
	// suspect means that an earlier process may have died running the message.
	suspect bool

	admission driver.Admission
	admitted  bool // the inbox has been asked
	marked    bool // the inbox has been written
	ran       bool // the handler has been called
	handedOff bool // a task acknowledges the delivery

	input     input
	followers []follower
	outcome   outcome
	err       error
}

func attemptOf(ctx context.Context) (a *attempt) {
	if running := handling.From(ctx); running != nil {
		a, _ = running.Engine.(*attempt)
	}
	return a
}

// asReceived returns the message that is to be kept.
func (a *attempt) asReceived() driver.Message {
	m := a.Message
	if a.untyped {
		m.Type = ""
	}
	return m
}

// turnedAway reports whether the inbox has said that the handler must not run.
func (a *attempt) turnedAway() bool {
	return a.admission.Handled || a.admission.Held && !a.parked()
}

func (c *Consumer) attempt(m driver.Message, number int) handling.Attempt {
	m.Type = cmp.Or(m.Type, c.DefaultType)
	return handling.Attempt{Subscription: c.Subscription.Name, Message: m, Number: number, Projection: c.Reset != nil}
}

// enqueue puts a delivery in the gate.
func (s *shift) enqueue(d driver.Delivery) {
	m := &d.Message
	// A message from the poison queue starts afresh, whoever moved it.
	redriven := m.Headers[failure.HeaderPoisoned] != ""
	if redriven {
		*m = failure.Redrive(s.ctx, *m).Message
	}
	j := &job{redriven: redriven, anonymous: m.ID == ""}
	if j.anonymous {
		m.ID = envelope.NewID()
	}
	m.Key, j.refusal = s.KeyOf(*m)
	if m.Time.IsZero() {
		m.Time = time.Now().UTC()
	}
	key := ""
	if s.Subscription.Ordered {
		key = m.Line()
	}
	s.tally.open.Add(1)
	j.delivery = d
	s.gate.Push(key, j)
}

// startParked queues the head of a line under a key of its own. The store keeps the
// line in order, so its key's deliveries can be parked while the head runs.
func (s *shift) startParked(_ context.Context, slot driver.Slot) error {
	s.gate.Push("\x00"+slot.Line, &job{slot: slot})
	return nil
}

// finish ends an attempt, and lets the next message of its key through.
func (a *attempt) finish() {
	a.shift.tally.count(a.outcome)
	a.shift.novelty.pass(a.Message.ID)
	switch {
	case a.outcome == postponed:
		a.pass.Return()
		return
	case a.parked():
		a.shift.retries.Done(a.slot.Position)
	case !a.handedOff:
		a.delivery.Ack()
		a.shift.tally.open.Add(-1)
	}
	a.finishFollowers()
	a.pass.Done()
}
