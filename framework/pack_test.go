package framework_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework"
)

var packedOrders = orders.Packed()

// spy binds a queue of another program's to the topic.
func spy(t *testing.T, client *amqp.Channel) {
	_, err := client.QueueDeclare("spy", true, false, false, false, nil)
	require.NoError(t, err)
	require.NoError(t, client.QueueBind("spy", "", "orders", false, nil))
}

func TestEachEventOfAPackIsOrderedRetriedAndPoisonedByItself(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var m mailer
	consumer := s.start(t, m.module())
	client := s.client(t)
	spy(t, client)
	s.beside(t).start(t, framework.Produces(packedOrders)).send(packedOrders,
		Paid{Order: "a", Note: "bad address"}, Shipped{"a"}, Paid{Order: "b"}, Shipped{"b"})

	pack := take(t, client, "spy")
	var events []struct {
		Specversion, Type string
		Data              Paid
	}
	require.NoError(t, json.Unmarshal(pack.Body, &events))
	assert.Equal(t, "application/cloudevents-batch+json", pack.ContentType)
	require.Len(t, events, 4)
	assert.Equal(t, []any{"1.0", "order.paid", Paid{Order: "b"}}, []any{events[2].Specversion, events[2].Type, events[2].Data})

	assert.Equal(t, []string{"paid b", "shipped b"}, m.await(t, 2))
	poisoned := consumer.awaitPoisoned("orders.mail", 1)[0]
	assert.JSONEq(t, `{"order":"a","n":0,"note":"bad address"}`, string(poisoned.Body))
	m.mended.Store(true)
	_, err := consumer.operator.Redrive(t.Context(), "orders.mail", framework.Filter{All: true})
	require.NoError(t, err)
	assert.Equal(t, []string{"paid b", "shipped b", "paid a", "shipped a"}, m.await(t, 4))
	assert.NotContains(t, consumer.log.String(), "missing from the queue")
}

func TestCallsThatWaitShareAPackAndKeepTheirTraces(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	provider := sdktrace.NewTracerProvider()
	var seen journal
	a := s.start(t, fx.Provide(func() trace.TracerProvider { return provider }),
		framework.Subscribe(packedOrders, "mail", framework.Unordered(), framework.OnFunc(func(ctx context.Context, e Paid) error {
			assert.Equal(t, e.Order, trace.SpanContextFromContext(ctx).TraceID().String())
			return seen.paid(ctx, e)
		})))
	client := s.client(t)
	spy(t, client)
	const calls = 2000
	var publishers errgroup.Group
	for i := range calls {
		publishers.Go(func() error {
			ctx, span := provider.Tracer("test").Start(t.Context(), "request")
			defer span.End()
			event := Paid{Order: span.SpanContext().TraceID().String()}
			if i%500 == 0 {
				event.Note = strings.Repeat("too large to pack ", 5000)
			}
			return a.publisher.Publish(ctx, packedOrders, event)
		})
	}
	require.NoError(t, publishers.Wait())
	a.awaitQuiet("orders.mail")
	assert.Len(t, seen.await(t, calls), calls)
	queue, err := client.QueueDeclarePassive("spy", true, false, false, false, nil)
	require.NoError(t, err)
	assert.Less(t, queue.Messages, calls/2)
	assert.ErrorIs(t, a.publisher.Publish(t.Context(), ledger.Packed(), Booked{"a"}, Booked{"b"}), framework.ErrUnroutable)
}

func TestAStopInTheMiddleOfAPackRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	var seen journal
	var count atomic.Int64
	reached, release := make(chan struct{}), make(chan struct{})
	module := framework.Subscribe(packedOrders, "mail", framework.Unordered(), framework.Concurrency(1),
		framework.OnFunc(func(ctx context.Context, e Paid) error {
			if count.Add(1) == 150 {
				close(reached)
				<-release
			}
			return seen.paid(ctx, e)
		}))
	a := s.start(t, module)
	events, want := payments(1500)
	a.send(packedOrders, events...)
	receive(t, reached)
	go a.stop()
	eventually(t, func(c *assert.CollectT) { assert.Error(c, a.Ready(t.Context())) })
	close(release)
	a.stop()

	pulled, err := framework.Pull(t.Context(), "cron", s.options(), module)
	require.NoError(t, err)
	assert.Positive(t, pulled.Handled)
	assert.ElementsMatch(t, want, seen.all())
}

func TestAnEventThatKillsTheProcessIsPoisonedWithoutItsPack(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	s.start(t, childMail("unordered")).stop()
	events := []framework.Event{Paid{Order: "killer"}}
	for i := range 5 {
		events = append(events, Paid{Order: fmt.Sprint(i)})
	}
	s.start(t).send(packedOrders, events...)
	client := s.client(t)
	s.surviveKiller(t, "unordered", func() bool {
		queue, err := client.QueueDeclarePassive("orders.mail.poison", true, false, false, false, nil)
		require.NoError(t, err)
		return queue.Messages > 0
	})
	assert.Equal(t, "killer", take(t, client, "orders.mail.poison").Headers["cloudEvents_partitionkey"])
}
