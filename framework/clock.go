package framework

import (
	"context"
	"time"

	"github.com/millrace/millrace/internal/clock"
)

// Now is time.Now, except that under package frameworktest it follows the test's clock.
// ctx is that of a handler or a request.
func Now(ctx context.Context) time.Time { return clock.From(ctx).Now() }
