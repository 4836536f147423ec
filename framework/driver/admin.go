package driver

import "context"

// QueueState is what a broker has of one of a subscription's queues.
type QueueState struct {
	Exists bool
	// Waiting leaves out what consumers have in hand.
	Waiting   int64
	Consumers int
	// Storeless means that an app without a store has declared the queue.
	Storeless bool
}

// Admin is a [Broker] whose queues an operator can examine, replace and take away. Each
// call may be made again after a crash.
type Admin interface {
	// Inspect looks a subscription's queue up, and changes nothing.
	Inspect(ctx context.Context, sub Subscription) (QueueState, error)

	// Compare says how the broker differs from what [Transport.Declare] would leave, as
	// far as it can tell, and changes nothing.
	Compare(ctx context.Context, sub Subscription) (differences []string, err error)

	// Divert declares the queue of to, and prepares [Admin.HandOver]. The topic's
	// messages still reach only from. It is not called once the hand-over has begun.
	Divert(ctx context.Context, from, to Subscription) error

	// HandOver makes the topic's messages reach to in place of from, at one instant, so
	// that each is in exactly one of the two queues. Delayed messages for the queues
	// named in formerly reach to as well.
	HandOver(ctx context.Context, from, to Subscription, formerly []string) error

	// Erase deletes what [Transport.Remove] leaves of a subscription, such as its poison queue.
	Erase(ctx context.Context, sub Subscription) error
}
