package framework_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

func TestEverySubscriptionGetsEveryEventThatItHandles(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var both, onlyShipped journal
		a := s.start(t,
			framework.Subscribe(orders, "both", framework.OnFunc(both.paid), framework.OnFunc(both.shipped)),
			framework.Subscribe(orders, "shipping", framework.OnFunc(onlyShipped.shipped)))
		a.publish(Paid{Order: "a"}, &Shipped{Order: "a"})

		a.awaitQuiet("orders.both")
		assert.Zero(t, a.awaitQuiet("orders.shipping").Poisoned)
		assert.Equal(t, []string{"paid a", "shipped a"}, both.all())
		assert.Equal(t, []string{"shipped a"}, onlyShipped.all())
	})
}

func TestSubscriptionGetsWhatWasPublishedWhileItWasDown(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var seen journal
		mail := framework.Subscribe(orders, "mail", framework.OnFunc(seen.paid))
		producer := s.start(t)
		producer.publish(Paid{Order: "before it existed"})
		producer.awaitSent()

		s.start(t, mail).stop()
		producer.publish(Paid{Order: "while down"})
		s.start(t, mail)
		producer.publish(Paid{Order: "live"})

		seen.await(t, 2)
		producer.awaitQuiet("orders.mail")
		assert.ElementsMatch(t, []string{"paid while down", "paid live"}, seen.all())
	})
}

func TestKeysRunInParallelAndEachInOrder(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		const keys, each, concurrency = 20, 30, 8
		var mu sync.Mutex
		got, busy := map[string][]int{}, map[string]bool{}
		most := 0
		full := make(chan struct{})
		a := s.start(t, framework.Subscribe(orders, "mail", framework.Concurrency(concurrency), framework.OnFunc(func(_ context.Context, e Paid) error {
			mu.Lock()
			assert.False(t, busy[e.Order], "two handlers have key %s", e.Order)
			busy[e.Order], got[e.Order] = true, append(got[e.Order], e.N)
			if len(busy) > most {
				if most = len(busy); most == concurrency {
					close(full)
				}
			}
			mu.Unlock()
			<-full
			runtime.Gosched()
			mu.Lock()
			delete(busy, e.Order)
			mu.Unlock()
			return nil
		})))
		var want []int
		for n := range each {
			var round []framework.Event
			for key := range keys {
				round = append(round, Paid{Order: fmt.Sprint(key), N: n})
			}
			a.publish(round...)
			want = append(want, n)
		}

		a.awaitQuiet("orders.mail")
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, concurrency, most)
		assert.Len(t, got, keys)
		for key := range got {
			assert.Equal(t, want, got[key], "key %s", key)
		}
	})
}

func TestTransactionalHandlerCommitsItsWorkAndEventsTogetherOrNotAtAll(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var booked journal
		var calls atomic.Int32
		book := func(publisher *framework.Publisher, ctx context.Context, tx framework.Tx, e Paid) error {
			calls.Add(1)
			if err := errors.Join(addEffect(ctx, tx, e.Order), publisher.Publish(ctx, ledger, Booked{e.Order})); err != nil {
				return err
			}
			if d, _ := framework.DeliveryFrom(ctx); d.Attempt <= e.N {
				return errors.New("late failure")
			}
			return nil
		}
		a := s.start(t, effects(),
			framework.Subscribe(orders, "books", framework.OnTx(book), quickRetry(3)),
			framework.Subscribe(ledger, "audit", framework.OnFunc(func(_ context.Context, e Booked) error {
				booked.add("%s", e.Order)
				return nil
			})))
		a.publish(Paid{Order: "at once"}, Paid{Order: "never", N: 9}, Paid{Order: "third time", N: 2})

		a.awaitPoisoned("orders.books", 1)
		booked.await(t, 2)
		a.awaitQuiet("ledger.audit")
		assert.Equal(t, []string{"at once", "third time"}, a.effects())
		assert.ElementsMatch(t, []string{"at once", "third time"}, booked.all())
		assert.EqualValues(t, 1+3+3, calls.Load(), "a failure ran its neighbour again")
	})
}

func TestSlowTransactionUsesUpNoneOfItsNeighboursTime(t *testing.T) {
	t.Parallel()
	inside, release := make(chan struct{}), make(chan struct{})
	reached := make(chan struct{})
	a := embeddedSystem(t).start(t, effects(), framework.Subscribe(orders, "books",
		framework.Timeout(500*time.Millisecond), quickRetry(1),
		framework.Middleware(func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				close(reached)
				<-inside
				return next(msg)
			}
		}),
		framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, e Paid) error { return addEffect(ctx, tx, e.Order) })))
	a.publish(Paid{Order: "a"})
	receive(t, reached)

	time.AfterFunc(time.Second, func() { close(release) })
	require.NoError(t, a.db.Transact(t.Context(), func(context.Context, framework.Tx) error {
		close(inside)
		<-release
		return nil
	}))

	assert.Zero(t, a.awaitQuiet("orders.books").Poisoned)
	assert.Equal(t, []string{"a"}, a.effects())
}

func TestHandlerSeesItsDelivery(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		deliveries := make(chan framework.Delivery, 2)
		a := s.start(t, framework.Subscribe(orders, "mail", quickRetry(2), framework.OnFunc(func(ctx context.Context, _ Paid) error {
			d, _ := framework.DeliveryFrom(ctx)
			deliveries <- d
			return errors.New("no")
		})))
		before := time.Now().Truncate(time.Microsecond)
		require.NoError(t, a.publisher.Publish(framework.WithHeader(t.Context(), "tenant", "zürich"), orders, Paid{Order: "a/ü 1"}))

		first, second := receive(t, deliveries), receive(t, deliveries)
		assert.Equal(t, framework.Delivery{
			ID: second.ID, Topic: "orders", Subscription: "mail", Type: "order.paid", Key: "a/ü 1",
			Time: second.Time, Headers: map[string]string{"tenant": "zürich"}, Attempt: 1, CorrelationID: second.ID,
			ContentType: "application/json",
		}, first)
		assert.NotEmpty(t, first.ID)
		assert.WithinRange(t, first.Time, before, time.Now())
		assert.Equal(t, 2, second.Attempt)
		_, inHandler := framework.DeliveryFrom(t.Context())
		assert.False(t, inHandler)
	})
}

func TestMiddlewareRunsInTheOrderGiven(t *testing.T) {
	t.Parallel()
	var seen journal
	step := func(name string) message.HandlerMiddleware {
		return func(next message.HandlerFunc) message.HandlerFunc {
			return func(msg *message.Message) ([]*message.Message, error) {
				seen.add("%s", name)
				return next(msg)
			}
		}
	}
	shout := func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			msg.Payload = []byte(strings.ReplaceAll(string(msg.Payload), "quiet", "LOUD"))
			return next(msg)
		}
	}
	a := embeddedSystem(t).start(t,
		framework.Subscribe(orders, "mail", framework.Middleware(step("own 1"), step("own 2"), shout), framework.OnFunc(seen.paid)),
		framework.Use(step("global 1"), step("global 2")), framework.Use(step("global 3")))
	a.publish(Paid{Order: "quiet"})

	assert.Equal(t, []string{"global 1", "global 2", "global 3", "own 1", "own 2", "paid LOUD"}, seen.await(t, 6))
}

func TestWatermillsRetryMiddlewareDoublesNoEffect(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	a := embeddedSystem(t).start(t, effects(), framework.Subscribe(orders, "books", quickRetry(1),
		framework.Middleware(middleware.Timeout(patience), middleware.Retry{MaxRetries: 5, InitialInterval: time.Millisecond}.Middleware),
		framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, e Paid) error {
			if err := addEffect(ctx, tx, e.Order); err != nil || calls.Add(1) == 3 {
				return err
			}
			return errors.New("late failure")
		})))
	a.publish(Paid{Order: "a"})

	assert.Zero(t, a.awaitQuiet("orders.books").Poisoned)
	assert.Equal(t, []string{"a"}, a.effects())
}

func TestRawWatermillHandlersPlugIn(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		archive := framework.Fanout("archive")
		var mixed, archived journal
		a := s.start(t, fx.Supply(&archived),
			framework.Subscribe(orders, "mixed", framework.OnFunc(mixed.paid), framework.Raw(func(msg *message.Message) error {
				mixed.add("raw %s %s", msg.Metadata["cloudEvents_type"], msg.Payload)
				return nil
			})),
			framework.Subscribe(orders, "copy", framework.Forward(archive, func(msg *message.Message) ([]*message.Message, error) {
				return []*message.Message{msg, msg.Copy()}, nil
			})),
			framework.Subscribe(archive, "keep", framework.OnMessage(func(j *journal, msg *message.Message) error {
				j.add("%s of %s", msg.Metadata["cloudEvents_type"], msg.Metadata["cloudEvents_partitionkey"])
				return nil
			})))
		a.publish(Paid{Order: "a"}, Shipped{Order: "a"})

		assert.Equal(t, []string{"paid a", `raw order.shipped {"order":"a"}`}, mixed.await(t, 2))
		assert.Equal(t, []string{"order.paid of a", "order.paid of a", "order.shipped of a", "order.shipped of a"}, archived.await(t, 4))
	})
}

func TestReplicasShareAnOrderedSubscriptionOneAtATime(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var seen journal
		replica := func(name string) fx.Option {
			return framework.Subscribe(orders, "mail", framework.OnFunc(func(_ context.Context, e Paid) error {
				seen.add("%s has %d", name, e.N)
				return nil
			}))
		}
		first := s.start(t, replica("first"))
		first.publish(Paid{Order: "a", N: 1})
		seen.await(t, 1)
		second := s.start(t, replica("second"))
		require.NoError(t, second.Ready(t.Context()))
		second.publish(Paid{Order: "a", N: 2})
		seen.await(t, 2)
		first.stop()
		second.publish(Paid{Order: "a", N: 3})

		assert.Equal(t, []string{"first has 1", "first has 2", "second has 3"}, seen.await(t, 3))
	})
}

func TestMovingToABrokerNeitherSkipsNorRepeats(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	alone := system{database: s.database}
	var seen journal
	mail := framework.Subscribe(orders, "mail", framework.OnFunc(seen.paid), framework.Unordered()) // which has no inbox
	a := alone.start(t, mail)
	a.publish(Paid{Order: "old"})
	seen.await(t, 1)
	a.stop()
	a = alone.start(t)
	a.publish(Paid{Order: "pending"})
	a.stop()

	s.start(t, mail).awaitQuiet("orders.mail")
	assert.Equal(t, []string{"paid old", "paid pending"}, seen.await(t, 2))
}

func TestInboxForgetsAfterItsTime(t *testing.T) {
	t.Parallel()
	var seen journal
	a := embeddedSystem(t).start(t,
		framework.Subscribe(orders, "brief", framework.OnFunc(seen.paid), framework.Remember(50*time.Millisecond)),
		framework.Subscribe(orders, "usual", framework.OnFunc(seen.paid)))
	a.publish(Paid{Order: "a"})
	a.awaitQuiet("orders.brief")
	a.awaitQuiet("orders.usual")

	eventually(t, func(c *assert.CollectT) {
		var marks int
		var queue string
		require.NoError(c, a.db.QueryRowContext(t.Context(), `SELECT count(*), min(queue) FROM millrace_inbox`).Scan(&marks, &queue))
		assert.Equal(c, 1, marks)
		assert.Equal(c, "orders.usual", queue)
	})
}
