package framework

import (
	"errors"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

var (
	// ErrConflict means that a stream has moved on since it was loaded.
	ErrConflict = driver.ErrConflict

	// ErrNotFound means that there is no such stream, subscription or message.
	ErrNotFound = errors.New("not found")

	// ErrLimit means that an event's body, key or headers are too large.
	ErrLimit = driver.ErrLimit

	// ErrUnavailable means that the store, the broker or a dependency marked
	// with [Unavailable] cannot be reached for now.
	ErrUnavailable = driver.ErrUnavailable

	// ErrReceipt means that a text is not a [Receipt].
	ErrReceipt = errors.New("not a receipt")

	// ErrUnroutable means that an app without a store published an event that
	// no subscription is there to receive, or that no app has ever answered a [Procedure].
	ErrUnroutable = errors.New("no subscription is bound to the topic")
)

// Permanent marks a handler's error as one that no retry can cure: the message
// goes to the poison queue at once. Permanent(nil) is nil.
func Permanent(err error) error { return failure.Permanent(err) }

// IsPermanent reports whether err wraps an error from [Permanent].
func IsPermanent(err error) bool { return failure.IsPermanent(err) }

// RetryAfter makes the next attempt wait at least delay, in place of the
// subscription's back-off. The attempt still counts. RetryAfter(d, nil) is nil.
func RetryAfter(delay time.Duration, err error) error { return failure.After(delay, err) }

// Unavailable marks a handler's error as an outage of something that every
// message needs, such as the mail server. The attempt is not counted, and the
// subscription lets one message through now and then until one gets past the
// outage. A message that pleads an outage three times while others get through
// uses up an attempt after all. Unavailable(nil) is nil.
func Unavailable(err error) error { return failure.Outage(err) }
