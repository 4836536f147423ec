package consumer

import (
	"cmp"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

func (c *Consumer) handlerFor(eventType string) *Handler {
	if handler, ok := c.Handlers[cmp.Or(eventType, c.DefaultType)]; ok {
		return handler
	}
	return c.Fallback
}

// wants reports whether a message is to be handled. One without a type is, so that it
// is poisoned, and so is a job that nobody else will do, and a redrive, which has a line
// to release. A message from a log has passed no broker that could have sorted it out.
func (c *Consumer) wants(m driver.Message) bool {
	if m.Type != "" && c.handlerFor(m.Type) == nil && m.Headers[failure.HeaderPoisoned] == "" && c.shape.Topic.Kind != driver.WorkQueue {
		return false
	}
	if m.Place.Log == "" {
		return true
	}
	if c.Subscription.Part.Of > 1 {
		m.Key, _ = c.KeyOf(m) // the attempt meets the error again
	}
	return c.Subscription.Part.Owns(m.Line()) && c.shape.Routes(m.Headers[driver.HeaderRoute])
}

// KeyOf returns the key by which a message is kept in order. The error is permanent.
func (s *Settings) KeyOf(m driver.Message) (key string, err error) {
	if m.Key != "" || s.Key == nil {
		return m.Key, nil
	}
	defer func() { err = failure.Permanent(err) }()
	defer panicAsError(&err)
	m.Type = cmp.Or(m.Type, s.DefaultType)
	return s.Key(m), nil
}
