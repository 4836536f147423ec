package framework

import (
	"context"
	"fmt"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

// HeldKey is a key whose messages wait for one that failed.
type HeldKey struct {
	// Key is the key, or the id of a message that has none.
	Key string
	// First is the message that holds the key, without its body.
	First Failed
	// Poisoned keys wait for an operator. The others run again at NextAttempt.
	Poisoned    bool
	NextAttempt time.Time
	// Behind is the number of later messages that wait.
	Behind int64
}

// HeldPage is a part of a subscription's held keys, in the order of the keys.
type HeldPage struct {
	Keys []HeldKey
	// Next is where the next page starts, or empty after the last.
	Next string
}

// ListHeld returns up to limit held keys, at most 1,000. from is empty, a key, or
// the Next of an earlier page. An unordered subscription holds none.
func (o *Operator) ListHeld(ctx context.Context, queue, from string, limit int) (page HeldPage, err error) {
	if err := checkPageSize(limit); err != nil {
		return page, err
	}
	r, err := o.find(ctx, queue)
	if err != nil || !r.Subscription.Ordered {
		return page, err
	}
	holds, err := o.engine.store.Holds(queue).List(ctx, from, limit+1)
	if err != nil {
		return page, fmt.Errorf("held keys of %s: %w", queue, err)
	}
	if len(holds) > limit {
		page.Next, holds = holds[limit].Message.Line(), holds[:limit]
	}
	for _, hold := range holds {
		key := HeldKey{Key: hold.Message.Line(), First: failedFrom(hold.Message), Poisoned: hold.State != driver.Scheduled, Behind: hold.Behind}
		if !key.Poisoned {
			key.NextAttempt = hold.Due
		}
		page.Keys = append(page.Keys, key)
	}
	return page, nil
}

// HeldBehind returns the first messages that wait behind the one that holds a key: up
// to 512, or about 4 MiB. They have not failed, so they have no cause.
func (o *Operator) HeldBehind(ctx context.Context, queue, key string) (behind []Failed, err error) {
	r, err := o.find(ctx, queue)
	if err != nil || !r.Subscription.Ordered {
		return nil, err
	}
	entries, err := o.engine.store.Holds(queue).Behind(ctx, key)
	if err != nil {
		return nil, fmt.Errorf("held key %q of %s: %w", key, queue, err)
	}
	for _, entry := range entries {
		behind = append(behind, failedFrom(entry.Message))
	}
	return behind, nil
}

// RetryHeld runs the messages that hold some keys now, with all their attempts anew.
// The store has them, so this works even after the poison queue was purged.
func (o *Operator) RetryHeld(ctx context.Context, queue string, keys ...string) error {
	return o.mendHeld(ctx, queue, keys, "held keys retried", func(m driver.Message) error {
		defer o.wake(queue)
		return o.engine.store.Holds(queue).SetHead(ctx, failure.Redrive(o.engine.rig.Clock.Into(ctx), m))
	})
}

// DiscardHeld drops the messages that hold some keys for good, and lets those behind
// them run.
func (o *Operator) DiscardHeld(ctx context.Context, queue string, keys ...string) error {
	return o.mendHeld(ctx, queue, keys, "held keys released", func(m driver.Message) error { return o.release(ctx, queue, m) })
}

// mendHeld changes nothing unless every key is held.
func (o *Operator) mendHeld(ctx context.Context, queue string, keys []string, what string, mend func(driver.Message) error) error {
	r, err := o.find(ctx, queue)
	if err != nil {
		return err
	}
	ids := make([]string, len(keys))
	var poisoned []string
	for i, key := range keys {
		var head driver.Head
		var found bool
		if r.Subscription.Ordered {
			head, found, err = o.engine.store.Holds(queue).First(ctx, key)
		}
		if err == nil && !found {
			err = ErrNotFound
		}
		if err != nil {
			return fmt.Errorf("held key %q of %s: %w", key, queue, err)
		}
		if ids[i] = head.Message.ID; head.State != driver.Scheduled {
			poisoned = append(poisoned, ids[i])
		}
	}
	if len(poisoned) > 0 {
		// The copies go first: if the rest fails, the keys are still listed as held.
		_, err = o.sift(ctx, queue, Filter{IDs: poisoned}, true, func(driver.Registration, []driver.Message) error { return nil })
	}
	for i := 0; i < len(keys) && err == nil; i++ {
		var head driver.Head
		if head, _, err = o.engine.store.Holds(queue).First(ctx, keys[i]); err == nil && head.Message.ID == ids[i] {
			err = mend(head.Message)
		}
	}
	if err != nil {
		return fmt.Errorf("held keys of %s: %w", queue, err)
	}
	o.audit(ctx, what, queue, len(keys))
	return nil
}

// release takes messages out of their lines as if they had been handled, so that a
// late copy of one does not run out of turn.
func (o *Operator) release(ctx context.Context, queue string, messages ...driver.Message) error {
	defer o.wake(queue)
	inbox := o.engine.store.Inbox(queue)
	return o.engine.store.Transact(o.engine.rig.Clock.Into(ctx), func(ctx context.Context, _ Tx) error {
		for _, m := range messages {
			if _, err := inbox.HandleParked(ctx, m, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func (o *Operator) wake(queue string) {
	for _, c := range o.local(queue) {
		c.Wake()
	}
}
