package relay

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

// insist sends a page until the broker has all of it or ctx ends, and moves sent up to the
// first event that it lacks. Only those go again: a full queue never takes the whole page,
// and would get its first events without end.
func (r *Relay) insist(ctx, lingering context.Context, known introductions, messages []driver.Message, sent *atomic.Int64) error {
	try := func() (err error) {
		if err = known.refresh(lingering, r, messages); err == nil {
			messages = slices.DeleteFunc(messages, known.isDone)
			err = r.send(lingering, messages)
		}
		if err == nil {
			messages = nil
		} else if messages = driver.Unsent(err, messages); len(messages) > 0 {
			first := messages[0].Place.Position
			for _, m := range messages {
				first = min(first, m.Place.Position)
			}
			sent.Store(first - 1)
		}
		return err
	}
	return again.Advancing(ctx, r.Log, "relay events to the broker", func() (bool, error) {
		before := len(messages)
		err := try()
		return len(messages) < before, err
	})
}
