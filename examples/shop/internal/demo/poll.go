package demo

import (
	"context"
	"fmt"
	"time"
)

// Poll waits until done reports true or fails. Subscribers act after the request
// that caused their event has been answered.
func Poll(ctx context.Context, what string, done func() (bool, error)) error {
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		}
	}
}
