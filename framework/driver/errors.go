package driver

import "errors"

var (
	// ErrUnavailable marks an outage: the same call may work later.
	ErrUnavailable = errors.New("unavailable")

	// ErrConflict means that a stream is not at the version an append expects.
	ErrConflict = errors.New("version conflict")

	// ErrMissing means that an exchange or a queue which others own is not there.
	ErrMissing = errors.New("it does not exist")

	// ErrLimit means that a message is over one of the stated limits.
	ErrLimit = errors.New("over a limit")
)

// UnsentError is an error of [Broker.Publish] after which only some messages need to be sent again.
type UnsentError struct {
	// Messages are all that the broker may lack, those of a topic in their order.
	Messages []Message
	Err      error
}

func (e *UnsentError) Error() string { return e.Err.Error() }
func (e *UnsentError) Unwrap() error { return e.Err }

// Unsent returns the messages of a [Broker.Publish] that have to be sent again after its error.
func Unsent(err error, messages []Message) []Message {
	if unsent, ok := errors.AsType[*UnsentError](err); ok {
		return unsent.Messages
	}
	return messages
}
