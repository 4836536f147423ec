package main

import (
	"cmp"
	"context"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/rabbitmq"
)

const (
	publishers = 64
	// batchSize is how many events a publisher of the packed workload sends in one call.
	batchSize = 32
)

func fanoutWorkloads() []workload {
	two := wiring{kind: amqp.ExchangeFanout, queues: subscriptions(), ackEvery: 128}
	sameWire := two
	sameWire.dress = asMillrace
	return []workload{
		{"fanout", "64 publishers, no store, two unordered subscriptions on RabbitMQ", []side{
			{"millrace", 60_000, millraceFanout(salesTopic(), 1)},
			{"watermill tuned", 60_000, watermillFanout(tuned(1), 1, 0)},
			{"bare amqp091", 60_000, two.run},
			{"bare with headers", 60_000, sameWire.run},
			{"watermill preset", 4_000, watermillFanout(preset(), 1, 0)},
		}},
		{"packed", "fanout with packing on, and 32 events in each call", []side{
			{"millrace", 256_000, millraceFanout(salesTopic().Packed(), batchSize)},
			{"watermill tuned", 64_000, watermillFanout(tuned(1), batchSize, 0)},
		}},
		{"slow", "fanout to handlers that take 10 ms, 256 at a time; Millrace orders 10,048 keys and deduplicates in PostgreSQL", []side{
			{"millrace", 48_000, millraceSlow(onPostgres)},
			{"watermill tuned", 48_000, watermillFanout(tuned(slowConcurrency), 1, slowTime)},
		}},
	}
}

// batches times a trial whose publishers send size events in each call.
func (t *trial) batches(ctx context.Context, size int, handled *tally, send func(context.Context, []sale) error) error {
	return t.calls(ctx, publishers, (t.events+size-1)/size, handled, func(ctx context.Context, call int) error {
		sales := make([]sale, 0, size)
		for n := call * size; n < min((call+1)*size, t.events); n++ {
			sales = append(sales, newSale(n, n))
		}
		return send(ctx, sales)
	})
}

func millraceFanout(topic *framework.Topic, batch int) func(context.Context, *trial) error {
	return millraceOn(topic, batch, subscriptions(), framework.Unordered())
}

// millraceOn publishes to some subscriptions with empty handlers, with no store.
func millraceOn(topic *framework.Topic, batch int, names []string, settings ...framework.SubscribeOption) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		url, err := t.vhost(ctx)
		if err != nil {
			return err
		}
		var publisher *framework.Publisher
		handled := newTally(t.events, len(names))
		options := []fx.Option{rabbitmq.Module(url), fx.Supply(handled), fx.Populate(&publisher)}
		for _, name := range names {
			options = append(options, framework.Subscribe(topic, name, append(settings, framework.On((*tally).handle))...))
		}
		if _, err := t.start(ctx, options...); err != nil {
			return err
		}
		return t.batches(ctx, batch, handled, func(ctx context.Context, sales []sale) error {
			events := make([]framework.Event, len(sales))
			for i, s := range sales {
				events[i] = s
			}
			return publisher.Publish(ctx, topic, events...)
		})
	}
}

func watermillFanout(with tuning, batch int, work time.Duration) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		handled := newTally(t.events, 2)
		if t.smoke {
			with.subscribers = min(with.subscribers, 2)
		}
		publisher, err := with.start(ctx, t, func(_ string, msg *message.Message) error {
			time.Sleep(work)
			return handled.decode(msg.Payload)
		})
		if err != nil {
			return err
		}
		return t.batches(ctx, batch, handled, func(_ context.Context, sales []sale) error { return publishSales(publisher, sales...) })
	}
}

func (t *tally) decode(body []byte) error {
	var s sale
	err := json.Unmarshal(body, &s)
	t.count(s)
	return err
}

const (
	slowTime        = 10 * time.Millisecond
	slowConcurrency = 256
	// slowKeys is a multiple of the publishers, so that each key has one and its order is known.
	slowKeys = 157 * publishers
)

// keyedSale is a sale that stays in order with the others of its order.
type keyedSale struct{ sale }

func (s keyedSale) EventKey() string { return s.Order }

func keyedTopic() *framework.Topic { return framework.Fanout("sales", keyedSale{}) }

// millraceSlow has a producer with no store, like its peer, and a consumer with one.
func millraceSlow(on store) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		url, errURL := t.vhost(ctx)
		database, err := on.open(ctx, t)
		if err != nil || errURL != nil {
			return cmp.Or(err, errURL)
		}
		topic, handled := keyedTopic(), newTally(t.events, 2)
		options := []fx.Option{database, rabbitmq.Module(url)}
		for _, name := range subscriptions() {
			had := make([]atomic.Int64, slowKeys)
			options = append(options, framework.Subscribe(topic, name, framework.Concurrency(slowConcurrency),
				framework.OnFunc(func(ctx context.Context, s keyedSale) error {
					time.Sleep(slowTime)
					if n := s.Serial - firstSerial; had[n%slowKeys].Add(1) != int64(n/slowKeys)+1 {
						handled.sum.Add(1) // out of order, which spoils the totals
					}
					return handled.handle(ctx, s.sale)
				})))
		}
		var publisher *framework.Publisher
		if _, err := t.start(ctx, options...); err != nil {
			return err
		}
		if _, err := t.start(ctx, rabbitmq.Module(url), fx.Populate(&publisher)); err != nil {
			return err
		}
		return t.flow(ctx, publishers, handled, func(ctx context.Context, n int) error {
			return publisher.Publish(ctx, topic, keyedSale{newSale(n%slowKeys, n)})
		})
	}
}
