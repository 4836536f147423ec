// Package handling owns the context value that tells a handler which message
// it is running for.
package handling

import (
	"context"

	"github.com/millrace/millrace/framework/driver"
)

// Attempt is one run of a handler.
type Attempt struct {
	Subscription string
	Message      driver.Message
	Number       int // from 1
	// Projection forbids the handler to emit events.
	Projection bool
	// Engine is what the consumer keeps about the attempt.
	Engine any
}

type key struct{}

// With returns a context that carries attempt.
func With(ctx context.Context, attempt *Attempt) context.Context {
	return context.WithValue(ctx, key{}, attempt)
}

// From returns the attempt that ctx carries, or nil outside a handler.
func From(ctx context.Context) *Attempt {
	attempt, _ := ctx.Value(key{}).(*Attempt)
	return attempt
}
