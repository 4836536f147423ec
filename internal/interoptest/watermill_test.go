package interoptest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/ThreeDotsLabs/watermill"
	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
)

func stockConfig(url, handler string) wmamqp.Config {
	return wmamqp.NewDurablePubSubConfig(url, wmamqp.GenerateQueueNameTopicNameWithSuffix(handler))
}

// stockHandler runs a handler of the topic orders on stock Watermill.
func stockHandler(t *testing.T, url, name string, handler message.NoPublishHandlerFunc) (stop func()) {
	subscriber, err := wmamqp.NewSubscriber(stockConfig(url, name), watermill.NopLogger{})
	require.NoError(t, err)
	router := message.NewDefaultRouter(watermill.NopLogger{})
	// A message's context ends once it is acknowledged. A stop before that brings it again.
	var unacked sync.WaitGroup
	router.AddConsumerHandler(name, "orders", subscriber, func(msg *message.Message) error {
		unacked.Add(1)
		context.AfterFunc(msg.Context(), unacked.Done)
		return handler(msg)
	})
	ended := make(chan error, 1)
	go func() { ended <- router.Run(context.Background()) }()
	stop = sync.OnceFunc(func() {
		unacked.Wait()
		assert.NoError(t, errors.Join(router.Close(), <-ended, subscriber.Close()))
	})
	t.Cleanup(stop)
	<-router.Running()
	return stop
}

// These are the steps of docs/interop.md. At each, both handlers get every order.
func TestMovingAWatermillServiceOver(t *testing.T) {
	t.Parallel()
	url, store := rabbit.VHost(t), newStore(t)
	invoiced, audited := make(chan string, 100), make(chan *message.Message, 100)
	invoice := func(msg *message.Message) error {
		invoiced <- msg.UUID + " " + middleware.MessageCorrelationID(msg) + " " + string(msg.Payload)
		return nil
	}
	audit := func(msg *message.Message) error {
		audited <- msg
		return nil
	}
	publisher, err := wmamqp.NewPublisher(stockConfig(url, ""), watermill.NopLogger{})
	require.NoError(t, err)
	defer publisher.Close()
	// place publishes an order the old way, and returns what invoice makes of it.
	place := func(order string) string {
		msg := message.NewMessage(watermill.NewUUID(), fmt.Appendf(nil, `{"order":%q}`, order))
		middleware.SetCorrelationID("web-"+order, msg)
		require.NoError(t, publisher.Publish("orders", msg))
		assert.Equal(t, msg.UUID, next(t, audited).UUID)
		return msg.UUID + " web-" + order + " " + string(msg.Payload)
	}

	stopInvoice, stopAudit := stockHandler(t, url, "invoice", invoice), stockHandler(t, url, "audit", audit)
	require.Equal(t, place("1"), next(t, invoiced))

	t.Log("1: one handler moves as it is, and finds what came in between")
	stopInvoice()
	between := place("2")
	orders := framework.Fanout("orders", Placed{})
	app := start(t, url, store,
		framework.Subscribe(orders, "invoice",
			framework.UseQueue(framework.Queue{Name: "orders_invoice", Existing: true}),
			framework.Raw(invoice),
		),
	)
	require.Equal(t, between, next(t, invoiced))
	require.Equal(t, place("3"), next(t, invoiced))

	t.Log("2: it gets a type")
	app.stop()
	typed := newCalls()
	invoicePlaced := func(ctx context.Context, p Placed) error {
		typed.note(ctx, p)
		return nil
	}
	invoicing := framework.Subscribe(orders, "invoice",
		framework.UseQueue(framework.Queue{Name: "orders_invoice", Existing: true}),
		framework.DefaultType(Placed{}),
		framework.OnFunc(invoicePlaced),
	)
	app = start(t, url, store, invoicing)
	place("4")
	c := next(t, typed)
	require.Equal(t, []any{Placed{Order: "4"}, "4"}, []any{c.value, c.Key})

	t.Log("3: the publisher moves, and the stock handler still reads it")
	ctx, events := t.Context(), app.Publisher
	ctx = framework.WithHeader(ctx, middleware.CorrelationIDMetadataKey, "web-5")
	err = events.Publish(ctx, orders, Placed{Order: "5", Cents: 1200})
	require.NoError(t, err)
	stock, moved := next(t, audited), next(t, typed)
	assert.Equal(t, Placed{Order: "5", Cents: 1200}, moved.value)
	assert.JSONEq(t, `{"order":"5","cents":1200}`, string(stock.Payload))
	assert.Equal(t, []string{moved.ID, "web-5"}, []string{stock.UUID, middleware.MessageCorrelationID(stock)})

	t.Log("4: the last handler moves, and Millrace declares its queue")
	stopAudit()
	require.NoError(t, app.Publish(ctx, orders, Placed{Order: "6"}))
	require.Equal(t, "6", next(t, typed).Key)
	app.stop()
	start(t, url, store, invoicing,
		framework.Subscribe(orders, "audit",
			framework.UseQueue(framework.Queue{Name: "orders_audit", Classic: true}),
			framework.Raw(audit),
		),
	)
	assert.JSONEq(t, `{"order":"6","cents":0}`, string(next(t, audited).Payload))
	assert.Empty(t, typed)
}
