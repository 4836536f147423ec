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
