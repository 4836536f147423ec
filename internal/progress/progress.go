// Package progress owns the count with which long work tells its caller how far it is.
package progress

import (
	"context"
	"sync/atomic"
)

type key struct{}

// With returns a context whose work is counted in done.
func With(ctx context.Context, done *atomic.Int64) context.Context {
	return context.WithValue(ctx, key{}, done)
}

// Add counts n more messages or rows, if anybody is watching.
func Add(ctx context.Context, n int) {
	if done, ok := ctx.Value(key{}).(*atomic.Int64); ok {
		done.Add(int64(n))
	}
}
