package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/handling"
	"github.com/millrace/millrace/internal/telemetry"
)

// A key's messages run one at a time, so a busy key would wait for a commit after each.
// A transactional attempt therefore takes those that wait behind it into its transaction,
// for this long and up to this many. They stay in the gate until that has committed. If
// one fails, all is undone and it runs by itself, so nobody else is charged.
const (
	streakTime   = 5 * time.Millisecond
	streakLength = 128
)

// follower is a message that has run in the transaction of the one before it.
type follower struct {
	*job
	ctx     context.Context
	span    telemetry.Processing
	outcome outcome
}

// isPlain reports whether a job is a first attempt with nothing owed to it alone.
func (c *Consumer) isPlain(j *job) bool {
	m := &j.delivery.Message
	handler := c.handlerFor(m.Type)
	return handler != nil && handler.Transactional && !handler.Batched && len(c.Middleware) == 0 && c.Limiter == nil &&
		!j.alone && !j.parked() && !j.redriven && !j.delivery.Redelivered && j.excused == nil && j.refusal == nil &&
		m.Headers[failure.HeaderFailedAt] == ""
}

// transact commits an attempt of a transactional handler, with whatever follows it.
func (c *Consumer) transact(ctx context.Context, a *attempt) (driver.Admission, error) {
	for {
		var suspects []*job
		admission, err := c.commit(ctx, a, func(ctx context.Context, tx driver.Tx) error {
			a.undoFollowers()
			inputs, err := a.input.take()
			if err != nil {
				return err
			}
			began := time.Now()
			if a.ran, err = true, c.run(ctx, tx, a.handler, inputs); err == nil && !a.probe && c.isPlain(a.job) {
				suspects, err = c.follow(ctx, tx, a, began)
			}
			return err
		})
		if err != nil || admission.Handled || admission.Held {
			a.undoFollowers()
		}
		if err == nil || len(suspects) == 0 {
			return admission, err
		}
		for _, j := range suspects {
			j.alone = true
		}
	}
}

// follow returns the jobs that may be to blame if the transaction fails.
func (c *Consumer) follow(ctx context.Context, tx driver.Tx, a *attempt, began time.Time) (suspects []*job, err error) {
	for _, j := range a.pass.Behind(streakLength) {
		if !c.isPlain(j) || time.Since(began) > streakTime || a.shift.ctx.Err() != nil {
			break
		}
		attempt := c.attempt(j.delivery.Message, 1)
		f := follower{job: j, outcome: handled}
		f.ctx, f.span = c.env.Telemetry.Process(handling.With(telemetry.Detach(ctx), &attempt), c.Subscription, attempt.Message, 1)
		admission, err := c.inbox.Handle(f.ctx, attempt.Message, nil)
		switch {
		case err != nil:
		case admission.Handled:
			f.outcome = duplicate
		case admission.Held:
			err = errHeld
		default:
			err = c.runFollower(f.ctx, tx, &attempt)
		}
		if a.followers, suspects = append(a.followers, f), append(suspects, j); err != nil {
			return []*job{j}, err
		}
	}
	return suspects, nil
}

var errHeld = errors.New("the key has been held meanwhile")

func (c *Consumer) runFollower(ctx context.Context, tx driver.Tx, attempt *handling.Attempt) (err error) {
	defer panicAsError(&err)
	handler := c.handlerFor(attempt.Message.Type)
	input, err := handler.Decode(attempt, attempt.Message.Body)
	if err != nil {
		return err
	}
	return c.run(ctx, tx, handler, []any{input})
}

func (a *attempt) undoFollowers() {
	for _, f := range a.followers {
		a.shift.novelty.pass(f.delivery.Message.ID) // a commit that seems to fail may have been made
		f.span.Undo()
	}
	a.followers = nil
}

// finishFollowers takes them out of the gate, once their transaction has committed. One
// that a lost transport has taken out meanwhile comes again, and the inbox knows it.
func (a *attempt) finishFollowers() {
	s := a.shift
	for _, f := range a.followers {
		s.novelty.pass(f.delivery.Message.ID)
		if f.span.End(f.ctx, string(f.outcome), nil); s.env.Observe != nil {
			s.env.Observe(f.ctx, string(f.outcome), nil)
		}
		if s.tally.count(f.outcome); a.pass.Skip(func(j *job) bool { return j == f.job }) {
			f.delivery.Ack()
			s.tally.open.Add(-1)
		}
	}
}
