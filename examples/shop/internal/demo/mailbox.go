package demo

import (
	"context"
	"net/mail"
)

// Post is where a shop's mail ends.
type Post interface {
	// Received returns the header of every mail so far.
	Received(ctx context.Context) ([]mail.Header, error)
	// RefuseOne calls act, and makes the first mail that follows from it fail for good.
	// A second try of that mail gets through.
	RefuseOne(ctx context.Context, act func() error) error
}

// mailbox reads each mail once.
type mailbox struct {
	Post
	seen map[string]bool
}

// next waits for a mail that it has not returned yet.
func (m mailbox) next(ctx context.Context) (unread mail.Header, err error) {
	err = Poll(ctx, "a mail", func() (bool, error) {
		headers, err := m.Received(ctx)
		for _, header := range headers {
			if id := header.Get("Message-Id"); !m.seen[id] {
				m.seen[id], unread = true, header
				break
			}
		}
		return unread != nil, err
	})
	return unread, err
}
