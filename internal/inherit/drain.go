package inherit

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

// drain consumes a queue until it seems empty and all that it delivered is acknowledged.
func (b Broker) drain(ctx context.Context, queue driver.Subscription, in *receiver) error {
	// Replicas that share the queue must each find it without a consumer at some point.
	if !again.Sleep(ctx, rand.N(3*pollEvery), nil) {
		return ctx.Err()
	}
	if depth, err := b.Broker.Depth(ctx, queue); err != nil || depth.Waiting == 0 {
		return err
	}
	in.reopen()
	group, live := errgroup.WithContext(ctx)
	consuming, stop := context.WithCancel(live)
	defer stop()
	group.Go(func() error { return b.Broker.Consume(consuming, queue, in) })
	group.Go(func() error {
		defer stop()
		for again.Sleep(live, pollEvery, nil) {
			if depth, err := b.Broker.Depth(live, queue); err != nil || depth.Waiting == 0 && in.closeIfIdle() {
				return err
			}
		}
		return ctx.Err()
	})
	return group.Wait()
}

// receiver passes deliveries on until it is closed. Those that come later stay
// unacknowledged, and so go back to their queue without having been seen.
type receiver struct {
	to        driver.Receiver
	connected atomic.Bool

	mu     sync.Mutex
	open   int
	closed bool
}

func (r *receiver) Connected() {
	if !r.connected.Swap(true) {
		r.to.Connected()
	}
}

func (r *receiver) Receive(d driver.Delivery) {
	if !r.admit() {
		return
	}
	ack := d.Ack
	d.Ack = sync.OnceFunc(func() {
		ack()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.open--
	})
	r.to.Receive(d)
}

func (r *receiver) admit() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.open++
	}
	return !r.closed
}

func (r *receiver) closeIfIdle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = r.open == 0
	return r.closed
}

func (r *receiver) reopen() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = false
}

// connected is a receiver that has been told so already.
type connected struct{ driver.Receiver }

func (connected) Connected() {}
