package driver

import (
	"context"
	"time"
)

// Registration is what a store remembers of a subscription.
type Registration struct {
	Subscription Subscription
	// Partitions is the number of parts, or 0 for a subscription that is not split.
	Partitions int
	// Projection means that the subscription can be rebuilt.
	Projection bool

	// Created is when the subscription was first registered.
	Created time.Time
	Paused  bool
	// Through is a time up to which every delivered event has been dealt with.
	Through time.Time
	// Rebuilds and Skips count an operator's requests to rebuild the subscription,
	// and to give up on history that it waits for.
	Rebuilds, Skips int64
}

// Registry lists the subscriptions that have used a store.
type Registry interface {
	// Register adds a subscription, or updates its Subscription, Partitions and Projection.
	// It ignores the other fields.
	Register(ctx context.Context, r Registration) error
	// Registrations returns them all, by queue name.
	Registrations(ctx context.Context) ([]Registration, error)
	SetPaused(ctx context.Context, queue string, paused bool) error
	SetThrough(ctx context.Context, queue string, through time.Time) error
	// Request adds to a subscription's Rebuilds and Skips.
	Request(ctx context.Context, queue string, rebuilds, skips int64) error
	// Unregister forgets a subscription, and nothing that is kept under its name.
	Unregister(ctx context.Context, queue string) error
	// Relabel gives the inbox, the holds and the shelf of one name to another that is unused,
	// or deletes them if that is empty. It works in short transactions, and goes on where an
	// earlier call stopped.
	Relabel(ctx context.Context, from, to string) error
}
