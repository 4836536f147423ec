package consumer

import (
	"context"
	"sync"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/handling"
)

// batcher gives a batched handler, in one call, the messages that became ready while
// its last call ran. They have passed the gate, so no two share a key.
type batcher struct {
	mu      sync.Mutex
	busy    bool
	waiting []*share
}

// share is one message's part in a batch.
type share struct {
	attempt *attempt
	// turn is true if the share is to run the next batch, and false when its own is over.
	turn      chan bool
	admission driver.Admission
	committed bool
}

// batch reports whether the attempt committed with others. If not, it runs alone, so
// that a failure is charged to the right message.
func (c *Consumer) batch(a *attempt) (driver.Admission, bool) {
	b := c.batchers[a.handler]
	mine := &share{attempt: a, turn: make(chan bool, 1)}
	b.mu.Lock()
	b.waiting = append(b.waiting, mine)
	if !b.busy {
		b.busy = true
		mine.turn <- true
	}
	b.mu.Unlock()
	if !<-mine.turn {
		return mine.admission, mine.committed
	}

	b.mu.Lock()
	shares := b.waiting
	b.waiting = nil
	b.mu.Unlock()
	err := c.runBatch(a.handler, shares)
	for _, s := range shares {
		s.committed = err == nil
		s.turn <- false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.busy = len(b.waiting) > 0; b.busy {
		b.waiting[0].turn <- true
	}
	return mine.admission, mine.committed
}

func (c *Consumer) runBatch(handler *Handler, shares []*share) error {
	ctx := handling.With(c.handlers, new(c.attempt(driver.Message{}, 1)))
	return c.env.Store.Transact(ctx, func(ctx context.Context, tx driver.Tx) (err error) {
		var inputs []any
		for _, s := range shares {
			if s.admission, err = c.commit(ctx, s.attempt, nil); err != nil {
				return err
			}
			if !s.admission.Handled && !s.admission.Held {
				if inputs, err = s.attempt.input.appendTo(inputs); err != nil {
					return err
				}
			}
		}
		if len(inputs) == 0 {
			return nil
		}
		return c.run(ctx, tx, handler, inputs)
	})
}
