package framework_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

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
