package framework_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
)

// countedStore counts the transactions that handlers begin.
type countedStore struct {
	driver.Store
	begun *atomic.Int64
}

type countedInbox struct {
	driver.Inbox
	begun *atomic.Int64
}

func (s countedStore) Inbox(queue string) driver.Inbox {
	return countedInbox{s.Store.Inbox(queue), s.begun}
}

func (i countedInbox) Handle(ctx context.Context, m driver.Message, fn driver.TxFunc) (driver.Admission, error) {
	if fn != nil {
		i.begun.Add(1)
	}
	return i.Inbox.Handle(ctx, m, fn)
}

func TestABusyKeySharesTransactionsAndEachEventAnswersForItself(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		const events, bad = 300, 280
		provider := sdktrace.NewTracerProvider()
		var begun atomic.Int64
		var mended atomic.Bool
		a := s.start(t, effects(), fx.Provide(func() trace.TracerProvider { return provider }),
			fx.Decorate(func(store driver.Store) driver.Store { return countedStore{store, &begun} }),
			framework.Subscribe(orders, "books", quickRetry(2), framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, e Paid) error {
				if delivery, _ := framework.DeliveryFrom(ctx); e.N != bad {
					assert.Equal(t, 1, delivery.Attempt)
					assert.Equal(t, e.Note, trace.SpanContextFromContext(ctx).TraceID().String())
				}
				_, err := tx.ExecContext(ctx, `INSERT INTO effects SELECT (count(*) + 1000) || ' ' || $1 FROM effects`, fmt.Sprint(e.N))
				if e.N == bad && !mended.Load() {
					return errors.New("out of ink")
				}
				return err
			})))
		var want []string
		require.NoError(t, a.db.Transact(t.Context(), func(ctx context.Context, _ framework.Tx) (err error) {
			for n := 0; n < events && err == nil; n++ {
				ctx, span := provider.Tracer("test").Start(ctx, "request")
				err = a.publisher.Publish(ctx, orders, Paid{Order: "hot", N: n, Note: span.SpanContext().TraceID().String()})
				want = append(want, fmt.Sprint(n+1000, " ", n))
			}
			return err
		}))
		poisoned := a.awaitPoisoned("orders.books", 1)[0]
		assert.Contains(t, string(poisoned.Body), fmt.Sprintf(`"n":%d`, bad))
		assert.Equal(t, []any{2, "out of ink"}, []any{poisoned.Attempts, poisoned.Cause})
		a.await("orders.books", func(s framework.Status) bool { return s.HeldMessages == events-bad-1 })
		assert.Equal(t, want[:bad], a.effects())
		assert.Less(t, begun.Load(), int64(events))

		mended.Store(true)
		_, err := a.operator.Redrive(t.Context(), "orders.books", framework.Filter{All: true})
		require.NoError(t, err)
		a.awaitQuiet("orders.books")
		assert.Equal(t, want, a.effects())
	})
}

// Listed has a part that a handler can change in place.
type Listed struct {
	Numbers []int `json:"numbers"`
}

func (Listed) EventType() string { return "order.listed" }
func (Listed) EventKey() string  { return "hot" }

func TestAHandlerThatRunsAgainGetsItsEventAsItWasSent(t *testing.T) {
	book := func(ctx context.Context, tx framework.Tx, e Listed) error {
		if e.Numbers[0] *= 10; e.Numbers[0] == 0 {
			return framework.Permanent(assert.AnError)
		}
		return addEffect(ctx, tx, fmt.Sprint(e.Numbers[0]))
	}
	everywhere(t, func(t *testing.T, s system) {
		topic := framework.Fanout("orders", Listed{})
		a := s.start(t, effects(), framework.Subscribe(topic, "books", framework.OnTxFunc(book)))
		a.send(topic, Listed{[]int{1}}, Listed{[]int{2}}, Listed{[]int{3}}, Listed{[]int{0}})
		a.awaitPoisoned("orders.books", 1)
		assert.Equal(t, []string{"10", "20", "30"}, a.effects())
	})
}

func TestAnEventOfAFailedBatchRunsAloneAsItWasSent(t *testing.T) {
	t.Parallel()
	topic := framework.Fanout("orders", Listed{})
	a := embeddedSystem(t).start(t, effects(), fx.Supply(new(atomic.Bool)), framework.Subscribe(topic, "books",
		framework.OnBatch(func(tried *atomic.Bool, ctx context.Context, tx framework.Tx, batch []framework.Delivered[Listed]) error {
			numbers := batch[0].Event.Numbers
			if numbers[0] *= 10; !tried.Swap(true) {
				return assert.AnError
			}
			return addEffect(ctx, tx, fmt.Sprint(numbers[0]))
		})))
	a.send(topic, Listed{[]int{1}})
	eventually(t, func(c *assert.CollectT) { assert.NotEmpty(c, a.effects()) })
	assert.Equal(t, []string{"10"}, a.effects())
}

func TestAFollowerAloneIsChargedAndKeepsItsLineage(t *testing.T) {
	mishaps := map[string]func(context.Context, framework.Tx) error{
		"panic":   func(context.Context, framework.Tx) error { panic("out of ink") },
		"timeout": func(ctx context.Context, _ framework.Tx) error { <-ctx.Done(); return ctx.Err() },
		"deferred": func(ctx context.Context, tx framework.Tx) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO lines VALUES ($1, $2)`, 1, 2)
			return err
		},
	}
	lines := framework.Migrations("lines", fstest.MapFS{"1_lines.sql": {Data: []byte(
		"-- +goose Up\nCREATE TABLE lines (id int PRIMARY KEY, parent int REFERENCES lines DEFERRABLE INITIALLY DEFERRED);")}}, ".")
	everywhere(t, func(t *testing.T, s system) {
		var a *app
		var caused journal
		a = s.wire(t, effects(), lines,
			framework.Subscribe(orders, "books", quickRetry(1), framework.Timeout(time.Second),
				framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, e Paid) error {
					delivery, _ := framework.DeliveryFrom(ctx)
					if mishap := mishaps[e.Note]; mishap != nil {
						return mishap(ctx, tx)
					}
					return errors.Join(addEffect(ctx, tx, fmt.Sprint(e.Order, e.N)), a.publisher.Publish(ctx, ledger, Booked{delivery.ID}))
				})),
			framework.Subscribe(ledger, "audit", framework.OnFunc(func(ctx context.Context, e Booked) error {
				delivery, _ := framework.DeliveryFrom(ctx)
				assert.Equal(t, []string{e.Order, e.Order}, []string{delivery.CausationID, delivery.CorrelationID})
				caused.add("%s", e.Order)
				return nil
			})))
		require.NoError(t, a.Start(t.Context()))
		var events []framework.Event
		var want []string
		for name := range mishaps {
			for n := range 5 {
				events, want = append(events, Paid{Order: name, N: n}), append(want, fmt.Sprint(name, n))
			}
			events = append(events, Paid{Order: name, N: 5, Note: name}, Paid{Order: name, N: 6})
		}
		a.publish(events...)
		for _, poisoned := range a.awaitPoisoned("orders.books", len(mishaps)) {
			assert.Contains(t, string(poisoned.Body), `"n":5`)
		}
		assert.ElementsMatch(t, want, a.effects())
		a.awaitQuiet("ledger.audit")
		assert.Len(t, caused.await(t, len(want)), len(want))
	})
}
