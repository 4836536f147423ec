package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/handling"
)

// MessageFrom returns the message that a subscription's handler is running for, with the
// AMQP properties and the typed headers that its sender gave it. Millrace's own headers
// are among them. It returns false for any other context.
func MessageFrom(ctx context.Context) (amqp.Publishing, bool) {
	attempt := handling.From(ctx)
	if attempt == nil {
		return amqp.Publishing{}, false
	}
	return encode(attempt.Message), true
}
