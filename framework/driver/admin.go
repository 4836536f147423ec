package driver

import "context"

// QueueState is what a broker has of one of a subscription's queues.
type QueueState struct {
	Exists    bool
	Consumers int
	// Storeless means that an app without a store has declared the queue.
	Storeless bool
}

// Admin is a [Broker] whose queues an operator can examine and take away.
type Admin interface {
	// Inspect looks a subscription's queue up, and changes nothing.
	Inspect(ctx context.Context, sub Subscription) (QueueState, error)
}
