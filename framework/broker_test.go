package framework_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/testenv"
)

// client is another program's channel to the system's broker.
func (s system) client(t *testing.T) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(s.amqp)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	require.NoError(t, err)
	return channel
}

func take(t *testing.T, client *amqp.Channel, queue string) (d amqp.Delivery) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var ok bool
		var err error
		d, ok, err = client.Get(queue, true)
		require.NoError(c, err)
		require.True(c, ok)
	})
	return d
}

// purge waits until a queue has messages, and removes them.
func purge(t *testing.T, client *amqp.Channel, queue string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		purged, err := client.QueuePurge(queue, false)
		require.NoError(c, err)
		require.Positive(c, purged)
	})
}

func TestUndecodableMessagesArePoisonedAtOnceWithTheirBytes(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var seen journal
	topic := framework.Fanout("orders", Paid{}, checked{})
	a := s.start(t, framework.Subscribe(topic, "mail", framework.OnFunc(seen.paid),
		framework.OnTxFunc(func(context.Context, framework.Tx, checked) error { return nil })))
	client := s.client(t)
	cases := []struct{ eventType, body, cause string }{
		{"order.paid", "", "the body is empty"},
		{"order.paid", " null\n", "the body is null"},
		{"order.paid", "\x00not json", "invalid character"},
		{"order.paid", "{\"order\":\"caf\xe9\"}", "not UTF-8"},
		{"order.paid", `["a"]`, "cannot unmarshal array"},
		{"order.paid", `{"order":7}`, "Paid.order of type string"},
		{"order.paid", `{"order":"a"} {}`, "after top-level value"},
		{"checked", `{"Amount":0}`, "the amount must be positive"},
		{"", `{"order":"a"}`, "no event type"},
	}
	for i, c := range cases {
		require.NoError(t, client.Publish("orders", "", false, false, amqp.Publishing{MessageId: fmt.Sprint(i), Type: c.eventType, Body: []byte(c.body)}))
	}
	a.awaitPoisoned("orders.mail", len(cases))

	for range cases {
		d := take(t, client, "orders.mail.poison")
		c := cases[d.MessageId[0]-'0']
		assert.Equal(t, c.body, string(d.Body))
		assert.Contains(t, d.Headers["millrace-cause"], c.cause)
		assert.Equal(t, "1", d.Headers["millrace-attempts"])
	}
	assert.Empty(t, seen.all())
}

func TestForeignMessagesAreHandledAndKeepTheirHeadersThroughPoison(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var m mailer
	a := s.start(t, m.module())
	client := s.client(t)
	headers := amqp.Table{"n": int32(7), "list": []any{"a", int64(1)}, "table": amqp.Table{"ok": true}, "bytes": []byte{0xff, 0}, "traceparent": "junk"}
	send := func(id, body string) {
		require.NoError(t, client.Publish("orders", "", false, false,
			amqp.Publishing{MessageId: id, Type: "order.paid", CorrelationId: "c1", Headers: headers, Body: []byte(body)}))
	}
	send("", `{"order":"no id","extra":1}`)
	send("", `{"order":"no id","extra":1}`)
	send("same", `{"order":"twice"}`)
	send("same", `{"order":"twice"}`)
	send("bad", `{"order":"bad","note":"bad address"}`)
	send("bad", `{"order":"bad","note":"bad address"}`)
	m.await(t, 3)
	a.awaitPoisoned("orders.mail", 1)
	a.await("orders.mail", func(s framework.Status) bool { return s.Backlog == 0 })
	assert.ElementsMatch(t, []string{"paid no id", "paid no id", "paid twice"}, m.all())

	d := take(t, client, "orders.mail.poison")
	assert.Equal(t, "c1", d.CorrelationId)
	for name, value := range headers {
		assert.Equal(t, value, d.Headers[name], name)
	}
}

func TestHeldKeySurvivesHandWorkOnThePoisonQueue(t *testing.T) {
	t.Parallel()
	for name, mend := range map[string]func(*testing.T, *app, *amqp.Channel){
		"purged": func(t *testing.T, a *app, client *amqp.Channel) {
			purge(t, client, "orders.mail.poison")
			a.awaitPoisoned("orders.mail", 0)
			held, err := a.operator.ListHeld(t.Context(), "orders.mail", "", 10)
			require.NoError(t, err)
			require.Len(t, held.Keys, 1)
			require.NoError(t, a.operator.RetryHeld(t.Context(), "orders.mail", held.Keys[0].Key))
		},
		"shovelled back": func(t *testing.T, _ *app, client *amqp.Channel) {
			d := take(t, client, "orders.mail.poison")
			require.NoError(t, client.Publish("", "orders.mail", false, false,
				amqp.Publishing{MessageId: d.MessageId, Type: d.Type, Headers: d.Headers, Body: d.Body}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var m mailer
			s := rabbitSystem(t)
			a := s.start(t, m.module())
			holdOrder(a)
			m.mended.Store(true)
			mend(t, a, s.client(t))
			assert.Equal(t, []string{"paid a", "shipped a"}, m.await(t, 2))
		})
	}
}

func TestEventsThatNobodyIsBoundToAreKeptAndCountedOrRefused(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var seen journal
	a := s.start(t, framework.Subscribe(orders, "mail", framework.OnFunc(seen.paid)))
	require.NoError(t, a.publisher.Publish(t.Context(), ledger, Booked{"a"}, Booked{"b"}))
	a.publish(Paid{Order: "a"})
	seen.await(t, 1)
	a.awaitSent()
	relay, err := a.operator.Relay(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 2, relay.Unroutable)
	var logged int
	require.NoError(t, a.db.QueryRowContext(t.Context(), `SELECT count(*) FROM millrace_events WHERE topic = 'ledger'`).Scan(&logged))
	assert.Equal(t, 2, logged)

	direct := system{amqp: s.amqp}.start(t)
	require.ErrorIs(t, direct.publisher.Publish(t.Context(), ledger, Booked{"c"}), framework.ErrUnroutable)
}

func TestDeletedQueueIsDeclaredAgainAndReported(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var seen journal
	a := s.start(t, framework.Subscribe(orders, "mail", framework.OnFunc(seen.paid)))
	a.publish(Paid{Order: "before"})
	a.awaitQuiet("orders.mail")

	_, err := s.client(t).QueueDelete("orders.mail", false, false, false)
	require.NoError(t, err)
	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, `(?s)queue is deleted.*consuming again`, a.log.String()) })
	a.publish(Paid{Order: "after"})
	assert.Equal(t, []string{"paid before", "paid after"}, seen.await(t, 2))
	assert.Zero(t, a.awaitQuiet("orders.mail").Poisoned)
}

func TestStartFailsOnAMismatchOrAWrongLoginWithoutThePassword(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	_, err := s.client(t).QueueDeclare("orders.mail", true, false, false, false, nil)
	require.NoError(t, err)
	for want, url := range map[string]string{
		`(?s)orders\.mail.*'x-[a-z-]+'`: s.amqp,
		`(?i)login was refused`:         strings.Replace(s.amqp, testenv.BrokerPassword, testenv.BrokerPassword+"x", 1),
		`vhost.*nowhere`:                s.amqp + "nowhere",
	} {
		var m mailer
		a := system{database: s.database, amqp: url}.wire(t, m.module())
		err := a.Start(t.Context())
		require.Error(t, err)
		assert.Regexp(t, want, err.Error())
		assert.NotContains(t, err.Error()+a.log.String(), testenv.BrokerPassword)
	}
}

// This test is not parallel, so that every new goroutine is its own.
func TestAppRidesOutABrokerThatIsDownAtStartAndCutAgainAndAgain(t *testing.T) {
	s := rabbitSystem(t)
	others := goleak.IgnoreCurrent()
	proxy := testenv.NewProxy(t, rabbit.Broker(t).Addr())
	s.amqp = proxy.Rewrite(s.amqp)
	proxy.Cut()
	var seen journal
	a := s.start(t, framework.HTTP("127.0.0.1:0"), framework.Subscribe(orders, "mail", quickRetry(1), framework.OnFunc(func(_ context.Context, e Paid) error {
		seen.add("%d", e.N)
		return nil
	})))
	awaitReadiness := func(status int) {
		eventually(t, func(c *assert.CollectT) { assert.Equal(c, status, request(c, a, http.MethodGet, "/readyz")) })
	}

	var want []string
	for range 6 {
		awaitReadiness(http.StatusServiceUnavailable)
		assert.Equal(t, http.StatusOK, request(t, a, http.MethodGet, "/healthz"))
		var events []framework.Event
		for range 100 {
			events, want = append(events, Paid{Order: "a", N: len(want)}), append(want, fmt.Sprint(len(want)))
		}
		a.publish(events...)
		require.NoError(t, proxy.Restore())
		seen.await(t, len(want)-90)
		awaitReadiness(http.StatusOK)
		proxy.Cut()
	}
	require.NoError(t, proxy.Restore())

	assert.Zero(t, a.awaitQuiet("orders.mail").Poisoned)
	assert.Equal(t, want, seen.await(t, len(want)))
	assert.NotContains(t, a.log.String(), testenv.BrokerPassword)
	a.stop()
	require.NoError(t, proxy.Close())
	goleak.VerifyNone(t, others)
}

func TestAlarmStopsNeitherAppendsNorHandlersNorAStop(t *testing.T) {
	t.Parallel()
	broker := testenv.RabbitMQ(t)
	s := system{database: newDatabase(t), amqp: broker.URL()}
	var seen journal
	release := make(chan struct{})
	mail := framework.Subscribe(orders, "mail", quickRetry(1), framework.Concurrency(2), framework.OnFunc(func(ctx context.Context, e Paid) error {
		if <-release; e.Note != "" {
			return errors.New(e.Note)
		}
		return seen.paid(ctx, e)
	}))
	a, direct := s.start(t, mail), system{amqp: s.amqp}.start(t)
	events, want := payments(700)
	for n := range 5 { // more than there are workers
		a.publish(Paid{Order: fmt.Sprint("bad", n), Note: "bad address"})
	}
	a.publish(events...)
	a.awaitSent()

	require.NoError(t, broker.SetMemoryAlarm(t.Context(), true))
	a.publish(Paid{Order: "during"})
	eventually(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		assert.ErrorIs(c, direct.publisher.Publish(ctx, ledger, Booked{}), context.DeadlineExceeded)
	})
	close(release)
	assert.Subset(t, seen.await(t, 700), want, "more than a prefetch, so acknowledgements went on")
	a.stop()

	require.NoError(t, broker.SetMemoryAlarm(t.Context(), false))
	a = s.start(t, mail)
	assert.ElementsMatch(t, append(want, "paid during"), seen.await(t, 701))
	eventually(t, func(c *assert.CollectT) {
		page, err := a.operator.ListPoisoned(t.Context(), "orders.mail", framework.Filter{}, "", 10)
		require.NoError(c, err)
		require.NotEmpty(c, page.Messages)
		assert.Equal(c, "bad address", page.Messages[0].Cause)
	})
}

func TestMovingToABrokerKeepsRetriesAndPoison(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var tried, seen journal
	a := system{database: s.database}.start(t, framework.Subscribe(orders, "mail", framework.Unordered(),
		framework.OnFunc(func(_ context.Context, e Paid) error {
			if tried.add(""); e.Order == "bad" {
				return framework.Permanent(errors.New("no"))
			}
			return framework.RetryAfter(time.Hour, errors.New("later"))
		})))
	a.publish(Paid{Order: "retried"}, Paid{Order: "bad"})
	tried.await(t, 2)
	a.stop()

	a = s.start(t, framework.Subscribe(orders, "mail", framework.Unordered(), framework.OnFunc(seen.paid)))
	assert.Equal(t, []string{"paid retried"}, seen.await(t, 1))
	assert.Equal(t, "bad", a.awaitPoisoned("orders.mail", 1)[0].Key)
}

func TestOneStartWithoutTheBrokerSkipsNothing(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var local, remote journal
	system{amqp: s.amqp}.start(t, framework.Subscribe(orders, "remote", framework.Unordered(), framework.OnFunc(remote.paid)))
	mail := framework.Subscribe(orders, "mail", framework.OnFunc(local.paid))
	proxy := testenv.NewProxy(t, rabbit.Broker(t).Addr())
	proxy.Cut()
	a := system{database: s.database, amqp: proxy.Rewrite(s.amqp)}.start(t, mail)
	a.publish(Paid{Order: "unsent"})
	a.stop()

	a = system{database: s.database}.start(t, mail)
	assert.Equal(t, []string{"paid unsent"}, local.await(t, 1))
	a.stop()

	s.start(t, mail).awaitQuiet("orders.mail")
	assert.Equal(t, []string{"paid unsent"}, remote.await(t, 1))
	assert.Len(t, local.all(), 1)
}

func TestARedriveOutlivesTheLossOfItsQueue(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var m mailer
	a := s.start(t, m.module())
	holdOrder(a)
	a.stop()

	m.mended.Store(true)
	n, err := s.start(t).operator.Redrive(t.Context(), "orders.mail", framework.Filter{All: true})
	require.NoError(t, err)
	require.Equal(t, 1, n)
	_, err = s.client(t).QueueDelete("orders.mail", false, false, false)
	require.NoError(t, err)

	s.start(t, m.module())
	assert.Equal(t, []string{"paid a", "shipped a"}, m.await(t, 2))
}
