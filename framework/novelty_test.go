package framework_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

type askedStore struct {
	driver.Store
	asked *atomic.Int64
}

type askedInbox struct {
	driver.Inbox
	asked *atomic.Int64
}

func (s askedStore) Inbox(queue string) driver.Inbox {
	return askedInbox{s.Store.Inbox(queue), s.asked}
}

func (i askedInbox) Admit(ctx context.Context, m driver.Message) (driver.Admission, error) {
	i.asked.Add(1)
	return i.Inbox.Admit(ctx, m)
}

func TestANewIDIsNotLookedUpAndACopyOrAHeldKeyStillIs(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var m mailer
	var asked atomic.Int64
	start := func() *app {
		return s.start(t, m.module(), fx.Decorate(func(store driver.Store) driver.Store { return askedStore{store, &asked} }))
	}
	a, client := start(), s.client(t)
	send := func(id, order, note string) {
		body := fmt.Appendf(nil, `{"order":%q,"note":%q}`, order, note)
		require.NoError(t, client.Publish("orders", "", false, false, amqp.Publishing{MessageId: id, Type: "order.paid", Body: body}))
	}
	first := envelope.NewID()
	send(first, "a", "")
	m.await(t, 1)
	assert.Zero(t, asked.Load())
	send(first, "a", "")
	a.awaitQuiet("orders.mail")
	a.stop()

	a = start()
	send(first, "a", "")
	send(envelope.NewID(), "a", "bad address")
	send(envelope.NewID(), "a", "")
	a.await("orders.mail", func(s framework.Status) bool { return s.HeldMessages == 1 && s.Poisoned == 1 })
	a.stop()

	a = start()
	send(envelope.NewID(), "a", "")
	a.await("orders.mail", func(s framework.Status) bool { return s.HeldMessages == 2 })
	assert.Equal(t, []string{"paid a"}, m.all())

	_, err := a.operator.Discard(t.Context(), "orders.mail", framework.Filter{All: true})
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) {
		before, handled := asked.Load(), len(m.await(t, 3))
		send(envelope.NewID(), "a", "")
		m.await(t, handled+1)
		assert.Equal(c, before, asked.Load(), "once nothing is held")
	})
}
