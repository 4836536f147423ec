package operate

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
)

func TestPoisonIsListedShownRedrivenAndDiscarded(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var m mailer
		s.start(m.module("email"))
		const body = `{"order":"a","fail":"\u001b[2J\u009b\n smtp://me:hunter2@mail","big":9007199254740993}`
		s.ok("publish", "orders", "order.paid", body, "--key", "a\x1b[1m", "--header", "api-token=hunter2")
		s.ok("publish", "orders", "order.paid", `[{"order":"b","fail":"full"},{"order":"c","fail":"gone"}]`)
		all := s.awaitPoisoned("orders.email", 3)
		id := all[slices.IndexFunc(all, func(p poisoned) bool { return p.Key == "a\x1b[1m" })].ID

		for _, out := range []string{s.ok("poison", "list"), s.ok("poison", "list", "--json"), s.ok("poison", "show", "orders.email", id)} {
			assert.Contains(t, out, id)
			assert.Contains(t, out, "smtp://me:•••@mail")
			assert.NotContains(t, out, "\x1b")
			assert.NotContains(t, out, "\u009b")
		}
		shown := lines[poisoned](t, s.ok("poison", "show", "orders.email", id, "--json"))[0]
		assert.Contains(t, string(shown.Body), `"big":9007199254740993`)
		assert.Equal(t, "•••", shown.Headers["api-token"])
		assert.EqualValues(t, 3, lines[listed](t, s.ok("subscriptions", "list", "--json"))[0].Poisoned)

		s.fails(console.NotFound, "orders.email", "poison", "list", "orders.emial")
		s.fails(console.Usage, "--all", "poison", "redrive", "orders.email")
		s.fails(console.NotFound, "nothing was changed", "poison", "discard", "orders.email", id, "typo", "--yes")
		s.fails(console.Declined, "3 messages", "poison", "redrive", "orders.email", "--all")
		s.fails(console.Declined, "1 message.", "poison", "discard", "orders.email", id)

		m.mended.Store(true)
		assert.Contains(t, s.ok("poison", "discard", "orders.email", "--cause", "gone", "--yes"), "Discarded 1 message")
		s.ok("poison", "redrive", "orders.email", id)
		m.await(t, "a")
		assert.JSONEq(t, `{"action":"redrive","queue":"orders.email","count":1}`, s.ok("poison", "redrive", "orders.email", "--all", "--yes", "--json"))
		m.await(t, "a", "b")
		assert.Empty(t, s.ok("poison", "list"))
	})
}

func TestAServiceWithoutAStoreIsOperatedByQueueName(t *testing.T) {
	t.Parallel()
	s, m := system{t: t, amqp: rabbit.VHost(t)}, &mailer{}
	stop := s.start(framework.Subscribe(orders, "audit", framework.Unordered(),
		framework.OnFunc(func(ctx context.Context, e paid) error { return m.send(ctx, nil, e) })))
	s.ok("publish", "orders", "order.paid", `{"order":"a","fail":"no"}`)
	id := s.awaitPoisoned("orders.audit", 1)[0].ID
	require.EqualValues(t, 1, lines[listed](t, s.ok("subscriptions", "list", "orders.audit", "--json"))[0].Poisoned)
	m.mended.Store(true)
	s.ok("poison", "redrive", "orders.audit", id)
	m.await(t, "a")

	s.fails(console.Usage, "name the queue", "poison", "list")
	s.fails(console.NotFound, "on the broker", "poison", "list", "orders.typo")
	s.fails(console.Usage, "needs the service's store", "subscriptions", "pause", "orders.audit")

	stop()
	s.ok("publish", "orders", "order.paid", `{"order":"b"}`)
	assert.Contains(t, s.ok("subscriptions", "remove", "orders.audit", "--yes"), "dropped 1 message")
	s.fails(console.NotFound, "on the broker", "poison", "list", "orders.audit")

	// A discard without the store would leave the message's key held for good.
	withStore := embedded(t)
	withStore.amqp = s.amqp
	withStore.start(framework.Subscribe(orders, "email", framework.OnFunc(func(context.Context, paid) error { return errors.New("no") })))
	s.fails(console.Failed, "through its service's store", "poison", "discard", "orders.email", "--all", "--yes")
}
