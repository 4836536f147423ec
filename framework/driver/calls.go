package driver

import "context"

// Calls is what a transport adds in order to carry requests and their replies. Neither
// is durable: a caller who gets no reply finds that out by its deadline.
type Calls interface {
	// DeclareProcedure makes requests wait for an Answer.
	DeclareProcedure(ctx context.Context, procedure string) error

	// Call sends a request and waits for its reply. It returns false if the procedure
	// has not been declared. A request that still waits when ctx's deadline passes is dropped.
	Call(ctx context.Context, procedure string, request Message) (reply Message, declared bool, err error)

	// Answer replies to up to limit requests at a time, in competition with other
	// processes. When ctx ends, it sends the replies that are under way and returns nil.
	// When it cannot go on it returns the cause, and may be called again.
	Answer(ctx context.Context, procedure string, limit int, answer func(request Message) (reply Message)) error
}
