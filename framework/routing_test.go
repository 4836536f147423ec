package framework_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/testenv"
)

type Alert struct {
	Route string `json:"route"`
}

func (Alert) EventType() string    { return "alert.raised" }
func (Alert) EventKey() string     { return "one line" }
func (a Alert) RoutingKey() string { return a.Route }

func (j *journal) alert(ctx context.Context, _ Alert) error {
	delivery, _ := framework.DeliveryFrom(ctx)
	j.add("%s", delivery.RoutingKey)
	return nil
}

func (a *app) send(topic *framework.Topic, events ...framework.Event) {
	a.t.Helper()
	require.NoError(a.t, a.publisher.Publish(a.t.Context(), topic, events...))
}

// everyTransport is [everywhere], and also on RabbitMQ with no store.
func everyTransport(t *testing.T, test func(*testing.T, system)) {
	everywhere(t, test)
	t.Run("no store", func(t *testing.T) {
		t.Parallel()
		test(t, system{amqp: rabbit.VHost(t)})
	})
}

func TestADirectTopicRoutesByKeyThroughARetryAndARedrive(t *testing.T) {
	everyTransport(t, func(t *testing.T, s system) {
		alerts := framework.Direct("alerts", Alert{})
		var pager, archive journal
		failing := func(ctx context.Context, alert Alert) error {
			if _ = pager.alert(ctx, alert); len(pager.all()) <= 2 {
				return errors.New("no signal")
			}
			return nil
		}
		a := s.start(t,
			framework.Subscribe(alerts, "pager", framework.Bind("error"), framework.OnFunc(failing), framework.Unordered(), quickRetry(2)),
			framework.Subscribe(alerts, "archive", framework.Bind("error", "info"), framework.OnFunc(archive.alert), framework.Unordered()))
		a.send(alerts, Alert{"error"}, Alert{"info"})
		if err := a.publisher.Publish(t.Context(), alerts, Alert{"debug"}); s.database == "" {
			require.ErrorIs(t, err, framework.ErrUnroutable)
		}
		a.awaitPoisoned("alerts.pager", 1)
		_, err := a.operator.Redrive(t.Context(), "alerts.pager", framework.Filter{All: true})
		require.NoError(t, err)
		assert.Equal(t, []string{"error", "error", "error"}, pager.await(t, 3))
		a.awaitQuiet("alerts.archive")
		assert.ElementsMatch(t, []string{"error", "info"}, archive.await(t, 2))
	})
}

// The embedded transport's matching is checked against RabbitMQ's own.
func TestWildcardsMatchAsOnRabbitMQAndKeepOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		r := rand.New(rand.NewPCG(7, 0))
		join := func(words ...string) string {
			picked := make([]string, r.IntN(5))
			for i := range picked {
				picked[i] = words[r.IntN(len(words))]
			}
			return strings.Join(picked, ".")
		}
		alerts := framework.Wildcard("alerts", Alert{})
		patterns := []string{"#", "*", "", "a.*.b", "#.a.#.b", "a.#"}
		for range 6 {
			patterns = append(patterns, join("a", "b", "*", "#"))
		}
		var options []fx.Option
		seen := make([]journal, len(patterns))
		for i, pattern := range patterns {
			options = append(options, framework.Subscribe(alerts, fmt.Sprint("s", i), framework.Bind(pattern, "end"), framework.OnFunc(seen[i].alert)))
		}
		a := s.start(t, options...)
		var keys []string
		for range 80 {
			keys = append(keys, join("a", "b", "a", "b", "c", ""))
			a.send(alerts, Alert{keys[len(keys)-1]})
		}
		a.send(alerts, Alert{"end"})
		for i, pattern := range patterns {
			var want []string
			for _, key := range append(keys, "end") {
				if (driver.Layout{Topic: driver.Topic{Kind: driver.Wildcard}, Bindings: []string{pattern, "end"}}).Routes(key) {
					want = append(want, key)
				}
			}
			eventually(t, func(c *assert.CollectT) { assert.Contains(c, seen[i].all(), "end") })
			assert.Equal(t, want, seen[i].all(), "pattern %q", pattern)
		}
		assert.NotContains(t, a.log.String(), "history")
	})
}

func TestABindingThatTheCodeDropsIsRemoved(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		alerts := framework.Direct("alerts", Alert{})
		var seen journal
		s.start(t, framework.Subscribe(alerts, "pager", framework.Bind("warning", "error"), framework.OnFunc(seen.alert))).stop()
		a := s.start(t, framework.Subscribe(alerts, "pager", framework.Bind("error"), framework.OnFunc(seen.alert)))
		a.send(alerts, Alert{"warning"}, Alert{"error"})
		assert.Equal(t, []string{"error"}, seen.await(t, 1))
	})
}

func TestAnyRelayOfAStoreSendsATopicInItsShape(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	alerts := framework.Wildcard("alerts", Alert{}).WithExchange(framework.Exchange{Name: "amq.topic", Existing: true})
	var seen journal
	s.beside(t).start(t, framework.Subscribe(alerts, "pager", framework.Bind("db.*"), framework.OnFunc(seen.alert)))

	relay := s.start(t)
	require.ErrorContains(t, relay.publisher.Publish(t.Context(), alerts, Alert{"db.lost"}), "add framework.Produces")
	s.start(t, framework.Passive(), framework.Produces(alerts)).send(alerts, Alert{"web.slow"}, Alert{"db.slow"})
	require.NoError(t, relay.operator.Publish(t.Context(), "alerts", framework.RawMessage{Type: "alert.raised", RoutingKey: "db.down", Key: "one line", Body: []byte("{}")}))
	assert.Equal(t, []string{"db.slow", "db.down"}, seen.await(t, 2))
	require.ErrorIs(t, relay.operator.Publish(t.Context(), "alrets", framework.RawMessage{}), framework.ErrNotFound)
}

func TestEveryInstanceHearsABroadcastInOrder(t *testing.T) {
	everyTransport(t, func(t *testing.T, s system) {
		listen := func(j *journal) *app {
			return s.start(t, framework.Subscribe(orders, "cache", framework.Broadcast(), framework.OnFunc(j.paid)))
		}
		var first, second, late journal
		a := listen(&first)
		listen(&second)
		events, want := payments(50)
		a.publish(events...)
		assert.Equal(t, want, first.await(t, 50))
		assert.Equal(t, want, second.await(t, 50))

		listen(&late)
		a.publish(Paid{Order: "last"})
		assert.Equal(t, []string{"paid last"}, late.await(t, 1))
	})
}

func TestAFailingBroadcastIsRetriedAndPoisoned(t *testing.T) {
	everyTransport(t, func(t *testing.T, s system) {
		a := s.start(t, framework.Subscribe(orders, "cache", framework.Broadcast(),
			framework.OnFunc(func(context.Context, Paid) error { return errors.New("the cache is locked") })))
		a.publish(Paid{Order: "a"})
		assert.Equal(t, 3, a.awaitPoisoned("orders.cache", 1)[0].Attempts)
		_, err := a.operator.Redrive(t.Context(), "orders.cache", framework.Filter{All: true})
		require.ErrorContains(t, err, "a queue in each process")
		a.awaitPoisoned("orders.cache", 1)
	})
}

func TestABroadcastsQueueComesBackAfterAReconnectAndGoesWithItsApp(t *testing.T) {
	t.Parallel()
	direct := system{amqp: rabbit.VHost(t)}
	proxy, proxied := direct.proxied(t)
	logs := framework.Fanout("logs").WithExchange(framework.Exchange{Transient: true})
	var seen journal
	a := proxied.start(t, framework.Subscribe(logs, "console", framework.Broadcast(), framework.Raw(func(msg *message.Message) error {
		seen.add("%s", msg.Payload)
		return nil
	})))
	sender := direct.start(t)
	say := func(text string) error {
		return sender.publisher.PublishRaw(t.Context(), logs, framework.RawMessage{Body: []byte(text)})
	}
	require.NoError(t, direct.client(t).ExchangeDeclare("logs", amqp.ExchangeFanout, false, false, false, false, nil))
	require.NoError(t, say("before"))
	seen.await(t, 1)

	unheard := func(c *assert.CollectT) { assert.ErrorIs(c, say("unheard"), framework.ErrUnroutable) }
	proxy.Cut()
	eventually(t, unheard)
	require.NoError(t, proxy.Restore())
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, say("after")) })
	assert.Equal(t, []string{"before", "after"}, seen.await(t, 2))
	a.stop()
	eventually(t, unheard)
}

// proxied returns the system as it is reached over a link that can be cut.
func (s system) proxied(t *testing.T) (*testenv.Proxy, system) {
	uri, err := amqp.ParseURI(s.amqp)
	require.NoError(t, err)
	addr := fmt.Sprintf("%s:%d", uri.Host, uri.Port)
	proxy := testenv.NewProxy(t, addr)
	s.amqp = proxy.Rewrite(s.amqp)
	return proxy, s
}

func TestMistakesInALayoutAreWiringErrors(t *testing.T) {
	t.Parallel()
	var j journal
	handler, alerts, jobs := framework.OnFunc(j.paid), framework.Direct("alerts", Paid{}), framework.WorkQueue("jobs", Paid{})
	existing := framework.UseQueue(framework.Queue{Name: "theirs", Existing: true})
	for want, option := range map[string]fx.Option{
		"name its routing keys":      framework.Subscribe(alerts, "a", handler),
		"does not route by key":      framework.Subscribe(orders, "a", handler, framework.Bind("x")),
		"bound by its owner":         framework.Subscribe(alerts, "a", handler, framework.Bind("x"), existing),
		"history needs a Fanout":     framework.Subscribe(alerts, "a", handler, framework.Bind("x"), framework.FromBeginning()),
		"workers share":              framework.Subscribe(jobs, "a", handler, framework.Broadcast()),
		"queue jobs: the name is":    fx.Options(framework.Subscribe(jobs, "a", handler), framework.Subscribe(jobs, "b", handler)),
		"cannot take effect once":    framework.Subscribe(orders, "a", framework.Broadcast(), framework.OnTxFunc(func(context.Context, framework.Tx, Paid) error { return nil })),
		"is a float64":               framework.Subscribe(orders, "a", handler, framework.UseQueue(framework.Queue{Arguments: map[string]any{"x-max-length": 1.5}})),
		"nothing but a name":         framework.Subscribe(orders, "a", handler, framework.UseQueue(framework.Queue{Existing: true, Classic: true})),
		"can only be Existing":       framework.Produces(orders.WithExchange(framework.Exchange{Name: "amq.fanout"})),
		"only a work queue":          framework.Produces(orders.WithQueue(framework.Queue{})),
		"no handler for its Default": framework.Subscribe(orders, "a", handler, framework.DefaultType(Shipped{})),
	} {
		_, err := framework.New("test", embeddedSystem(t).options(), option)
		require.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "routing_test.go:")
	}
}

func TestARunningRelayLearnsATopicsNewShape(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	relay := s.start(t)
	relay.publish(Paid{Order: "old"})
	relay.awaitSent()

	moved := orders.WithExchange(framework.Exchange{Name: "orders.v2"})
	var seen journal
	s.beside(t).start(t, framework.Subscribe(moved, "mail", framework.Unordered(), framework.OnFunc(seen.paid)))
	producer := s.start(t, framework.Passive(), framework.Produces(moved))
	eventually(t, func(c *assert.CollectT) {
		require.NoError(c, producer.publisher.Publish(t.Context(), moved, Paid{Order: "new"}))
		assert.Contains(c, seen.all(), "paid new")
	})
}

func TestAnExistingQueueOfARoutedTopicGetsEverythingWithoutABroker(t *testing.T) {
	t.Parallel()
	alerts := framework.Direct("alerts", Alert{})
	var seen journal
	embeddedSystem(t).start(t, framework.Subscribe(alerts, "pager", framework.OnFunc(seen.alert),
		framework.UseQueue(framework.Queue{Name: "theirs", Existing: true}))).send(alerts, Alert{"error"})
	assert.Equal(t, []string{"error"}, seen.await(t, 1))
}
