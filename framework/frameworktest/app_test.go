package frameworktest_test

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/frameworktest"
)

func sumOfPoints(t testing.TB, app *frameworktest.App) (sum int) {
	require.NoError(t, app.DB().QueryRowContext(app.Context(), `SELECT coalesce(sum(cents), 0) FROM points`).Scan(&sum))
	return sum
}

func TestPublishWaitsForEveryHop(t *testing.T) {
	t.Parallel()
	countDown := func(publisher *framework.Publisher, ctx context.Context, paid Paid) error {
		if paid.Cents == 0 {
			return publisher.Publish(ctx, reminders, Reminded{paid.Order})
		}
		return publisher.Publish(ctx, orders, Paid{Order: paid.Order, Cents: paid.Cents - 1})
	}
	for _, settings := range []framework.SubscribeOption{{}, framework.Unordered(), framework.Partitions(3), framework.FromBeginning()} {
		app := frameworktest.Start(t, points,
			framework.Subscribe(orders, "count", framework.On(countDown), settings),
			framework.Subscribe(orders, "points", framework.OnTxFunc(addPoints), settings))
		for round := 1; round <= 5; round++ {
			app.Publish(orders, Placed{"skipped"}, Paid{Order: "o-1", Cents: 4})
			require.Equal(t, round*10, sumOfPoints(t, app))
			require.Len(t, app.Emitted(reminders), round)
			require.Len(t, app.Handled(), round*10)
		}
		assert.Len(t, app.Emitted(orders), 20, "the test's own events are left out")
		assert.Equal(t, Reminded{"o-1"}, app.Emitted(reminders)[0])
	}
}

func TestRetriesWaitForTheClock(t *testing.T) {
	t.Parallel()
	errDown := errors.New("the bank is down")
	for _, order := range []framework.SubscribeOption{{}, framework.Unordered()} {
		var attempts atomic.Int64
		var mended atomic.Bool
		app := frameworktest.Start(t, framework.Subscribe(orders, "bank", order, framework.OnFunc(func(context.Context, Paid) error {
			if attempts.Add(1); mended.Load() {
				return nil
			}
			return errDown
		})))
		app.Publish(orders, Paid{Order: "o-1"})
		require.Len(t, app.Failing(), 1)
		require.ErrorIs(t, app.Failing()[0].Err, errDown)
		app.Advance(799 * time.Millisecond)
		require.EqualValues(t, 1, attempts.Load())
		app.Advance(201 * time.Millisecond)
		require.EqualValues(t, 2, attempts.Load())

		app.Advance(365 * 24 * time.Hour)
		require.Len(t, app.Poisoned(), 1)
		assert.Equal(t, 30, app.Poisoned()[0].Attempt)
		assert.Empty(t, app.Failing())

		mended.Store(true)
		_, err := app.Operator().Redrive(t.Context(), "orders.bank", framework.Filter{All: true})
		require.NoError(t, err)
		app.Settle()
		assert.Empty(t, app.Poisoned())
		assert.Len(t, app.Handled(), 1)
	}
}

func TestAnOutageIsQuietUntilTheClockMoves(t *testing.T) {
	t.Parallel()
	for _, order := range []framework.SubscribeOption{{}, framework.Unordered()} {
		var up atomic.Bool
		app := frameworktest.Start(t, framework.Subscribe(orders, "mail", order, framework.OnFunc(func(context.Context, Paid) error {
			if up.Load() {
				return nil
			}
			return framework.Unavailable(errors.New("no mail server"))
		})))
		app.Publish(orders, Paid{Order: "o-1"}, Paid{Order: "o-1"}, Paid{Order: "o-2"})
		app.Advance(time.Minute)
		require.NotEmpty(t, app.Failing())
		require.Empty(t, app.Handled())
		up.Store(true)
		app.Advance(time.Minute)
		assert.Len(t, app.Handled(), 3)
	}
}

type reminder struct{ publisher *framework.Publisher }

type sent struct{ Times int }

func TestDeadlinesFallDueInTheirOrder(t *testing.T) {
	t.Parallel()
	const week = 7 * 24 * time.Hour
	for name, now := range map[string]func(context.Context) time.Time{
		"framework.Now": framework.Now, "time.Now": func(context.Context) time.Time { return time.Now() },
	} {
		app := frameworktest.Start(t, fx.Provide(func(p *framework.Publisher) *reminder { return &reminder{p} }),
			framework.Process[sent]("remind",
				framework.Step(orders, func(_ *reminder, ctx context.Context, p *framework.Instance[sent], _ Placed) error {
					p.SetDeadline("weekly", now(ctx).Add(week))
					return nil
				}),
				framework.OnDeadline("weekly", func(r *reminder, ctx context.Context, p *framework.Instance[sent]) error {
					if p.State.Times++; p.State.Times < 3 {
						p.SetDeadline("weekly", now(ctx).Add(week))
					}
					return r.publisher.Publish(ctx, reminders, Reminded{p.Key()})
				})))
		began := app.Now()
		app.PublishKeyed(orders, "o-1", Placed{"o-1"})
		app.Advance(24 * time.Hour)
		app.PublishKeyed(orders, "o-2", Placed{"o-2"})
		app.Advance(week - 25*time.Hour)
		require.Empty(t, app.Emitted(reminders), name)
		app.Advance(time.Hour)
		require.Equal(t, []framework.Event{Reminded{"o-1"}}, app.Emitted(reminders), name)
		app.Advance(10 * week)
		assert.Equal(t, []framework.Event{
			Reminded{"o-1"}, Reminded{"o-2"}, Reminded{"o-1"}, Reminded{"o-2"}, Reminded{"o-1"}, Reminded{"o-2"},
		}, app.Emitted(reminders), name)
		assert.Equal(t, 11*week, app.Now().Sub(began))
	}
}

func TestRedeliveryRepeatsOnlyWhatACrashWould(t *testing.T) {
	t.Parallel()
	var mails, raws, calls atomic.Int64
	app := frameworktest.Start(t, points, frameworktest.Redeliver(),
		framework.Subscribe(orders, "mail", framework.OnFunc(func(context.Context, Paid) error { mails.Add(1); return nil })),
		framework.Subscribe(orders, "raw", framework.Raw(func(msg *message.Message) error {
			_, known := framework.DeliveryFrom(msg.Context())
			assert.True(t, known)
			raws.Add(1)
			return nil
		})),
		framework.Subscribe(orders, "points", framework.OnTx(func(p *framework.Publisher, ctx context.Context, tx framework.Tx, paid Paid) error {
			calls.Add(1)
			return errors.Join(addPoints(ctx, tx, paid), p.Publish(ctx, reminders, Reminded{paid.Order}))
		})))
	app.Publish(orders, Paid{Order: "o-1", Cents: 7})
	assert.Equal(t, []int64{2, 2, 2}, []int64{mails.Load(), raws.Load(), calls.Load()})
	assert.Equal(t, 7, sumOfPoints(t, app))
	assert.Len(t, app.Emitted(reminders), 1)
}

func TestAnOverlookedFailureFailsTheTest(t *testing.T) {
	t.Parallel()
	broken := framework.Subscribe(orders, "broken", framework.OnFunc(func(context.Context, Paid) error { return errors.New("no such table") }))
	assert.Contains(t, failuresOf(t, func(t testing.TB) {
		frameworktest.Start(t, broken).Publish(orders, Paid{Order: "o-1"})
	}), "orders.broken failed on order.paid, and the test did not look at App.Failing or App.Poisoned: no such table")
	assert.Contains(t, failuresOf(t, func(t testing.TB) {
		frameworktest.Start(t, broken).PublishRaw(orders, framework.RawMessage{Type: "order.paid", Body: []byte("{")})
	}), "decode order.paid")
	assert.Contains(t, failuresOf(t, func(t testing.TB) { frameworktest.Start(t, broken, broken) }), "the name is taken")
}

func TestARequestAndARebuildAreWaitedFor(t *testing.T) {
	t.Parallel()
	var resets atomic.Int64
	app := frameworktest.Start(t, points,
		fx.Invoke(func(mux *http.ServeMux, publisher *framework.Publisher) {
			mux.HandleFunc("POST /pay", func(w http.ResponseWriter, r *http.Request) {
				assert.NoError(t, publisher.Publish(r.Context(), orders, Paid{Order: "o-1", Cents: 3}))
				w.WriteHeader(http.StatusAccepted)
			})
		}),
		framework.Subscribe(orders, "points", framework.OnTxFunc(addPoints),
			framework.Projection(func(_ framework.AppName, ctx context.Context, tx framework.Tx) error {
				resets.Add(1)
				_, err := tx.ExecContext(ctx, `DELETE FROM points`)
				return err
			})))
	assert.Equal(t, http.StatusAccepted, app.Request("POST", "/pay", "{}").Code)
	assert.Equal(t, 3, sumOfPoints(t, app))
	require.NoError(t, app.Operator().Rebuild(t.Context(), "orders.points"))
	app.Settle()
	assert.EqualValues(t, 1, resets.Load())
	assert.Equal(t, 3, sumOfPoints(t, app))
}

// BenchmarkModuleTest times a whole test of a module with a table: start, event, check and stop.
func BenchmarkModuleTest(b *testing.B) {
	for b.Loop() {
		s := &spy{TB: b}
		app := frameworktest.Start(s, points, framework.Subscribe(orders, "points", framework.OnTxFunc(addPoints)))
		app.Publish(orders, Paid{Order: "o-1", Cents: 7})
		require.Equal(b, 7, sumOfPoints(b, app))
		s.cleanups[0]()
	}
}
