// Package again owns the waiting between tries at a store or a broker.
package again

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/millrace/millrace/framework/driver"
)

const (
	firstWait   = 50 * time.Millisecond
	longestWait = 2 * time.Second
	logEvery    = 30 * time.Second
)

// Until calls fn until it returns nil or ctx ends, and at least once. It
// returns the last error. A lasting outage is logged twice a minute, and any
// other lasting failure once, since it waits for a person.
func Until(ctx context.Context, log *slog.Logger, what string, fn func() error) error {
	return Advancing(ctx, log, what, func() (bool, error) { return false, fn() })
}

// Advancing is [Until] for work that may fail and yet advance, after which the wait is short again.
func Advancing(ctx context.Context, log *slog.Logger, what string, fn func() (advanced bool, err error)) error {
	var logged time.Time
	var said string
	for wait := firstWait; ; wait = min(2*wait, longestWait) {
		began := time.Now()
		advanced, err := fn()
		if err == nil || ctx.Err() != nil {
			return err
		}
		if time.Since(began) > longestWait {
			// It worked for a while, so this is a new failure.
			wait, logged, said = firstWait, time.Time{}, ""
		} else if advanced {
			wait = firstWait
		}
		if time.Since(logged) > logEvery && (errors.Is(err, driver.ErrUnavailable) || err.Error() != said) {
			logged, said = time.Now(), err.Error()
			log.WarnContext(ctx, "cannot "+what+"; trying again", "error", err)
		}
		if !Sleep(ctx, wait/2+rand.N(wait/2), nil) {
			return err
		}
	}
}

// Sleep waits for d, or until sooner is ready. It reports whether ctx is live.
func Sleep(ctx context.Context, d time.Duration, sooner <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-sooner:
	}
	return ctx.Err() == nil
}

// Tick returns the wait until the next whole multiple of a period. Polls that keep to it
// wake the process together, which is most of what an idle one costs.
func Tick(period time.Duration) time.Duration {
	now := time.Now()
	return now.Truncate(period).Add(period).Sub(now)
}

// Linger returns a context that ends a grace period after ctx does, for work
// that should get the chance to finish.
func Linger(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		Sleep(longer, grace, nil)
		cancel()
	})
	return longer, func() {
		stop()
		cancel()
	}
}
