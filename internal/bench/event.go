package main

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework"
)

// sale is the event of every workload. Its JSON has 256 bytes.
type sale struct {
	Order    string `json:"order"`
	Serial   int    `json:"serial"`
	Customer string `json:"customer"`
	Article  string `json:"article"`
	Cents    int    `json:"cents"`
	Note     string `json:"note"`
}

func (sale) EventType() string { return "sale.made" }

// firstSerial keeps every serial number the same length.
const firstSerial = 10_000_000

func newSale(order, n int) sale {
	const sentence = "Leave it at the side door if nobody answers, and ring twice. "
	const note = sentence + sentence + "Leave it there"
	return sale{
		Order: fmt.Sprintf("order-%08d", order), Serial: firstSerial + n, Customer: "customer@example.com", Article: "85123A",
		Cents: 2550, Note: note,
	}
}

func salesTopic() *framework.Topic { return framework.Fanout("sales", sale{}) }

// subscriptions are the names of the two that every workload has.
func subscriptions() []string { return []string{"stock", "mail"} }

// tally checks that each subscription has handled each event.
type tally struct {
	left, sum atomic.Int64
	done      chan struct{}
}

// newTally expects the sales numbered from 0 up to events, once for each of subs.
func newTally(events, subs int) *tally {
	t := &tally{done: make(chan struct{})}
	t.left.Store(int64(events * subs))
	t.sum.Store(int64(subs * events * (events - 1) / 2))
	return t
}

func (t *tally) count(s sale) {
	t.sum.Add(int64(firstSerial - s.Serial))
	if t.left.Add(-1) == 0 {
		close(t.done)
	}
}

func (t *tally) handle(_ context.Context, s sale) error {
	t.count(s)
	return nil
}

func (t *tally) wait(ctx context.Context) error {
	select {
	case <-t.done:
	case <-ctx.Done():
		return fmt.Errorf("%d deliveries are missing: %w", t.left.Load(), ctx.Err())
	}
	return t.check()
}

func (t *tally) check() error {
	if t.sum.Load() != 0 || t.left.Load() != 0 {
		return fmt.Errorf("the totals are wrong: %d deliveries left, checksum %d", t.left.Load(), t.sum.Load())
	}
	return nil
}

// spread has some writers share the numbers below events, each one at a time.
// Number n always goes to writer n mod writers.
func spread(ctx context.Context, writers, events int, write func(ctx context.Context, n int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for w := range writers {
		group.Go(func() (err error) {
			for n := w; n < events && err == nil; n += writers {
				err = write(ctx, n)
			}
			return err
		})
	}
	return group.Wait()
}

// flow times the writing of a trial's events up to their last handler.
func (t *trial) flow(ctx context.Context, writers int, handled *tally, write func(ctx context.Context, n int) error) error {
	if unpaced := write; t.pace != nil {
		t.pace.began, write = time.Now(), func(ctx context.Context, n int) error {
			t.pace.await(n)
			return unpaced(ctx, n)
		}
	}
	return t.calls(ctx, writers, t.events, handled, write)
}

// calls is [trial.flow] for any number of calls. The totals are checked again once
// everything has stopped, which shows a late duplicate.
func (t *trial) calls(ctx context.Context, writers, calls int, handled *tally, call func(context.Context, int) error) error {
	t.cleanups = slices.Insert(t.cleanups, 0, handled.check)
	return t.time(func() error {
		if err := spread(ctx, writers, calls, call); err != nil {
			return err
		}
		return handled.wait(ctx)
	})
}
