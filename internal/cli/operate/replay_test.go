package operate

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
)

func (m *mailer) reset(context.Context, framework.Tx) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = []string{"reset"}
	return nil
}

func TestReplayRebuildAndPause(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var mail, sales mailer
		s.start(mail.module("email"), fx.Supply(&sales), sales.module("sales", framework.Projection((*mailer).reset)), framework.Produces(orders))
		s.ok("publish", "orders", "order.paid", `{"order":"a"}`)
		mail.await(t, "a")
		sales.await(t, "a")

		s.fails(console.Declined, "all their effects", "replay", "orders.email", "--since", "1h")
		s.fails(console.Usage, "with its zone", "replay", "orders.email", "--since", "01/02/2030")
		s.fails(console.Usage, "not before", "replay", "orders.email", "--since", "1h", "--before", "2h")
		s.fails(console.Failed, "no projection", "replay", "orders.email", "--rebuild")
		assert.Contains(t, s.ok("replay", "orders.email", "--since", "1h", "--yes"), "Replayed 1 event")
		mail.await(t, "a", "a")
		assert.Contains(t, s.ok("replay", "orders.sales", "--rebuild", "--yes"), "Rebuilt orders.sales")
		sales.await(t, "reset", "a")

		s.ok("subscriptions", "pause", "orders.email")
		assert.Contains(t, s.ok("subscriptions", "list", "orders.email"), "paused")
		s.ok("subscriptions", "resume", "orders.email")
		assert.NotContains(t, s.ok("subscriptions", "list"), "paused")
	})
}
