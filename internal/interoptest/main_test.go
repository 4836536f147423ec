package interoptest

import (
	"context"
	"flag"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/rabbitmq"
	"github.com/millrace/millrace/plugins/sqlite"
)

const (
	// patience is how long a test waits for something that must happen.
	patience = time.Minute
	tick     = 20 * time.Millisecond

	traceID     = "7d3c1f0a9b8e4d62a5c4e3f2b1a09876"
	traceparent = "00-" + traceID + "-1a2b3c4d5e6f7081-01"
)

var rabbit testenv.Shared

func TestMain(m *testing.M) {
	defer rabbit.Close()
	// The tests mostly wait for the broker, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

type Payment struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
	Detail  any    `json:"detail,omitempty"`
}

func (Payment) EventType() string { return "payment.made" }

var payments = framework.Fanout("payments", Payment{})

// service is a running Millrace app.
type service struct {
	*framework.Publisher
	operator *framework.Operator
	stop     func()
}

func newStore(t *testing.T) fx.Option { return sqlite.Module(filepath.Join(t.TempDir(), "store.db")) }

func start(t *testing.T, url string, options ...fx.Option) (s service) {
	t.Helper()
	app, err := framework.New("interop", rabbitmq.Module(url), fx.Options(options...), fx.Populate(&s.Publisher, &s.operator),
		framework.Logger(slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))),
		fx.Provide(func() trace.TracerProvider { return sdktrace.NewTracerProvider() }))
	require.NoError(t, err)
	require.NoError(t, app.Start(t.Context()))
	s.stop = sync.OnceFunc(func() { assert.NoError(t, app.Stop(context.Background())) })
	t.Cleanup(s.stop)
	require.NoError(t, app.Ready(t.Context()))
	return s
}

// poisoned waits until a subscription has poisoned n messages, and returns them.
func (s service) poisoned(t *testing.T, queue string, n int) (failed []framework.Failed) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		page, err := s.operator.ListPoisoned(t.Context(), queue, framework.Filter{}, "", 100)
		require.NoError(c, err)
		require.Len(c, page.Messages, n)
		failed = page.Messages
	}, patience, tick)
	return failed
}

// call is what a handler was given.
type call struct {
	framework.Delivery
	value   any // the event, or a raw handler's body as a string
	trace   trace.TraceID
	message amqp.Publishing
}

type calls chan call

func newCalls() calls { return make(calls, 100) }

func (c calls) note(ctx context.Context, value any) {
	delivery, _ := framework.DeliveryFrom(ctx)
	m, _ := rabbitmq.MessageFrom(ctx)
	c <- call{delivery, value, trace.SpanContextFromContext(ctx).TraceID(), m}
}

func (c calls) raw(msg *message.Message) error {
	c.note(msg.Context(), string(msg.Payload))
	return nil
}

func noting[E framework.Event](c calls) framework.SubscribeOption {
	return framework.OnFunc(func(ctx context.Context, event E) error {
		c.note(ctx, event)
		return nil
	})
}

func next[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value, open := <-from:
		require.True(t, open, "the sender has ended")
		return value
	case <-time.After(patience):
		require.FailNow(t, "nothing came")
		panic("unreachable")
	}
}

// client is a plain amqp091-go channel.
type client struct{ *amqp.Channel }

func dial(t *testing.T, url string) client {
	t.Helper()
	conn, err := amqp.Dial(url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	require.NoError(t, err)
	return client{channel}
}

func (c client) send(t *testing.T, exchange, key string, messages ...amqp.Publishing) {
	t.Helper()
	for _, m := range messages {
		require.NoError(t, c.PublishWithContext(t.Context(), exchange, key, false, false, m))
	}
}

// queue declares a durable queue or, without a name, an exclusive one. It binds it unless exchange is empty.
func (c client) queue(t *testing.T, name, exchange, key string) string {
	t.Helper()
	queue, err := c.QueueDeclare(name, name != "", false, name == "", false, nil)
	require.NoError(t, err)
	if exchange != "" {
		require.NoError(t, c.QueueBind(queue.Name, key, exchange, false, nil))
	}
	return queue.Name
}

func (c client) exchange(t *testing.T, name, kind string, durable bool) {
	t.Helper()
	require.NoError(t, c.ExchangeDeclare(name, kind, durable, false, false, false, nil))
}

func (c client) read(t *testing.T, queue string) <-chan amqp.Delivery {
	t.Helper()
	deliveries, err := c.Consume(queue, "", true, false, false, false, nil)
	require.NoError(t, err)
	return deliveries
}

// peek waits for the first message of a queue, and leaves it there.
func (c client) peek(t *testing.T, queue string) (d amqp.Delivery) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		got, found, err := c.Get(queue, false)
		require.NoError(collect, err)
		require.True(collect, found)
		d = got
	}, patience, tick)
	require.NoError(t, d.Nack(false, true))
	return d
}
