package framework

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/partition"
)

const (
	// presenceKind is where a queue's presence is kept. Before a queue's name, with a slash,
	// it is the lock that one of the processes which run it holds, paused or not.
	presenceKind = "presence"
	seenEvery    = 5 * time.Minute
	// orphanAfter is how long a subscription may go without a process.
	orphanAfter = time.Hour
	// pulledOrphanAfter is that for one that is pulled, which a monthly job may do.
	pulledOrphanAfter = 32 * 24 * time.Hour
)

// presence says who last ran a subscription. It is stored as JSON, so fields are only ever added.
type presence struct {
	App string `json:"app"`
	// With are the queues of that process.
	With []string  `json:"with"`
	Seen time.Time `json:"seen"`
	// LeftOut means that a later process has taken that one's place, without this subscription.
	LeftOut bool `json:"left_out,omitempty"`
}

func presenceLock(queue string) string { return presenceKind + "/" + queue }

// orphaned returns why nobody seems to run a subscription any more, or "".
func (e *engine) orphaned(ctx context.Context, r driver.Registration, last presence) (string, error) {
	if last.LeftOut {
		return last.App + " has since started without it", nil
	}
	idle := min(time.Since(last.Seen), time.Since(r.Through))
	if idle <= orphanAfter {
		return "", nil
	}
	if wanted, err := e.interests(ctx, r.Subscription.Queue()); err != nil || wanted.Pulled && idle <= pulledOrphanAfter {
		return "", err
	}
	return fmt.Sprintf("no process has run it for %s", idle.Round(time.Minute)), nil
}

// runSubscriptions runs them until the drain, and with a store makes that known there.
func (a *App) runSubscriptions(tasks *sync.WaitGroup) {
	e, here := a.engine, presence{App: a.name}
	if e.store == nil {
		for _, sub := range e.subscriptions {
			tasks.Go(func() { sub.run(a.draining) })
		}
		return
	}
	for _, sub := range e.subscriptions {
		here.With = append(here.With, sub.Subscription.Queue())
	}
	for _, sub := range e.subscriptions {
		running, stop := context.WithCancel(a.draining)
		present, leave := context.WithCancel(context.Background())
		tasks.Go(func() {
			defer leave()
			sub.run(running)
		})
		tasks.Go(func() {
			defer stop()
			if err := sub.attend(present, here); err != nil {
				a.fail(fmt.Errorf("subscription %s: %w", sub.Subscription.Queue(), err))
			}
		})
	}
	if !e.passive {
		tasks.Go(func() {
			if err := e.reportOrphans(a.draining, here); err != nil && a.draining.Err() == nil {
				e.log.Warn("cannot look for orphaned subscriptions", "error", err)
			}
		})
	}
}

// attend holds the subscription's presence, or waits to, until ctx ends. It returns an error
// if the subscription has been renamed while no process held it.
func (s *subscription) attend(ctx context.Context, here presence) (refusal error) {
	store, queue := s.engine.store, s.Subscription.Queue()
	_ = again.Until(ctx, s.engine.log, "record that "+queue+" runs", func() error { // ends with ctx or a refusal
		return store.Exclusive(ctx, presenceLock(queue), func(ctx context.Context) error {
			n, err := loadRecord[naming](ctx, store, namingKind, queue)
			if refusal = n.refusal(); err != nil || refusal != nil {
				return err
			}
			for live := true; live; live = again.Sleep(ctx, seenEvery, nil) {
				here.Seen = time.Now()
				// An outage that leaves the lock in place must not open the way for a rename.
				if err := saveRecord(ctx, store, presenceKind, queue, here); err != nil && !failure.IsOutage(err) {
					return err
				}
			}
			return ctx.Err()
		})
	})
	return refusal
}

// reportOrphans marks the subscriptions that this process has left out, and logs all orphans.
// Processes of one app may each run some subscriptions, so it has left one out only if that ran
// beside one of its own, or if it brings a new one to the same topic.
func (e *engine) reportOrphans(ctx context.Context, here presence) error {
	all, err := e.store.Registrations(ctx)
	var orphans []string
	for i := 0; i < len(all) && err == nil; i++ {
		r, queue := all[i], all[i].Subscription.Queue()
		if slices.Contains(here.With, queue) {
			continue
		}
		var last presence
		last, err = loadRecord[presence](ctx, e.store, presenceKind, queue)
		succeeds := func(s *subscription) bool {
			return slices.Contains(last.With, s.Subscription.Queue()) || s.newcomer && s.Subscription.Topic == r.Subscription.Topic
		}
		if err == nil && !last.LeftOut && last.App == here.App && slices.ContainsFunc(e.subscriptions, succeeds) {
			err = partition.Hold(ctx, e.store, []string{presenceLock(queue)}, func(ctx context.Context) error {
				last.LeftOut = true
				return saveRecord(ctx, e.store, presenceKind, queue, last)
			})
		}
		var why string
		if errors.Is(err, partition.ErrRunning) {
			err = nil
		} else if err == nil {
			why, err = e.orphaned(ctx, r, last)
		}
		if why != "" {
			orphans = append(orphans, queue)
		}
	}
	if err == nil && len(orphans) > 0 {
		e.log.WarnContext(ctx, "orphaned subscriptions still collect messages; run them, or use millrace subscriptions rename or remove", "queues", orphans)
	}
	return err
}

// addOrphaned fills in [Status.Orphaned].
func (o *Operator) addOrphaned(ctx context.Context, r driver.Registration, status *Status) error {
	store, queue := o.engine.store, r.Subscription.Queue()
	if store == nil || len(o.local(queue)) > 0 {
		return nil
	}
	n, errNaming := loadRecord[naming](ctx, store, namingKind, queue)
	last, errPresence := loadRecord[presence](ctx, store, presenceKind, queue)
	why, err := o.engine.orphaned(ctx, r, last)
	if status.App, status.Orphaned = last.App, why; n.refusal() != nil {
		status.Orphaned = n.refusal().Error()
	}
	return errors.Join(errNaming, errPresence, err)
}
