// Package consumer owns the running of one subscription, or one of its partitions:
//
//	transport → feed → gate → Watermill router → trace → settle → inbox →
//	timeout → recovery → users' middleware → handler
package consumer

import (
	"context"
	"log/slog"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/time/rate"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/handling"
	"github.com/millrace/millrace/internal/history"
	"github.com/millrace/millrace/internal/telemetry"
)

// Handler deals with one type of event, or with several.
type Handler struct {
	// Transactional handlers are given a transaction, and the others nil.
	Transactional bool
	// Batched handlers are transactional, and take many inputs in one call.
	Batched bool
	// Decode returns the input for Run. body is the payload as middleware left it. A
	// handler without Decode gets the *message.Message.
	Decode func(attempt *handling.Attempt, body []byte) (input any, err error)
	Run    func(ctx context.Context, tx driver.Tx, inputs []any) error
}

// Settings are the choices that a user makes for a subscription.
type Settings struct {
	Subscription driver.Subscription
	// Handlers are found by event type. Fallback, if set, takes the other types.
	Handlers   map[string]*Handler
	Fallback   *Handler
	Middleware []message.HandlerMiddleware
	// DefaultType is taken for that of a message which has none.
	DefaultType string
	// Key, if set, finds the key of a message which has none.
	Key func(driver.Message) string

	// Reset, if set, empties the tables of a projection.
	Reset driver.TxFunc

	Concurrency int
	Timeout     time.Duration
	Retry       failure.Policy
	// Limiter, if set, paces the attempts.
	Limiter *rate.Limiter
	// BreakAfter is the breaker's threshold, and ProbeEvery its longest wait.
	BreakAfter int
	ProbeEvery time.Duration
	// Remember is how long the inbox keeps an id.
	Remember time.Duration
}

// Env is what the subscriptions of an app share.
type Env struct {
	Store     driver.Store // nil if the app has none
	Transport driver.Transport
	Archive   *history.Archive // nil without a store
	Log       *slog.Logger
	Telemetry *telemetry.Telemetry
	Suspects  *Suspects
	Observe   Observer // may be nil
}
