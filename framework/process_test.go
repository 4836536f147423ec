package framework_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/testenv"
)

func die() {
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Kill()
	select {}
}

// diesBeforeAck is a transport whose process dies when a handler has committed.
type diesBeforeAck struct {
	driver.Transport
	to driver.Receiver
}

func (d diesBeforeAck) Consume(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	return d.Transport.Consume(ctx, sub, diesBeforeAck{to: to})
}

func (d diesBeforeAck) Connected() { d.to.Connected() }

func (d diesBeforeAck) Receive(delivery driver.Delivery) {
	delivery.Ack = die
	d.to.Receive(delivery)
}

func books() fx.Option {
	return fx.Options(effects(), framework.Subscribe(orders, "books",
		framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, e Paid) error { return addEffect(ctx, tx, e.Order) })))
}

// childMail prints what it does. Order "killer" kills the process.
func childMail(kind string) fx.Option { return childOn(orders, kind) }

func childOn(topic *framework.Topic, kind string) fx.Option {
	options := []framework.SubscribeOption{quickRetry(1), framework.Concurrency(8), framework.OnFunc(func(ctx context.Context, e Paid) error {
		if e.Order == "killer" {
			die()
		}
		fmt.Println("began", e.Order)
		select {
		case <-time.After(time.Duration(e.N) * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
		fmt.Println("ended", e.Order)
		return nil
	})}
	if kind == "unordered" {
		options = append(options, framework.Unordered())
	}
	return framework.Subscribe(topic, "mail", options...)
}

func runChild(role string) {
	var module fx.Option
	switch role {
	case "ordered", "unordered":
		module = childMail(role)
	case "worker", "classic worker":
		module = childWorker(role)
	case "relay":
		module = framework.Produces(orders)
	case "dies before ack":
		module = fx.Options(books(), fx.Decorate(func(t driver.Transport) driver.Transport { return diesBeforeAck{Transport: t} }))
	}
	s := system{database: os.Getenv("CHILD_DATABASE"), amqp: os.Getenv("CHILD_AMQP")}
	if err := framework.Run("child", s.options(), module); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// child runs the test binary as an app on the system.
func (s system) child(t *testing.T, role string) *testenv.Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	p := &testenv.Process{
		Path: self, LogFile: filepath.Join(t.TempDir(), "child.log"),
		Env: []string{"CHILD_ROLE=" + role, "CHILD_DATABASE=" + s.database, "CHILD_AMQP=" + s.amqp, "GORACE=atexit_sleep_ms=0"},
	}
	require.NoError(t, p.Start())
	t.Cleanup(func() {
		if assert.NoError(t, p.Kill()); t.Failed() {
			t.Log(p.Log())
		}
	})
	return p
}

func printed(p *testenv.Process, verb string) (orders []string) {
	for _, match := range regexp.MustCompile(`(?m)^`+verb+` (.*)$`).FindAllStringSubmatch(p.Log(), -1) {
		orders = append(orders, match[1])
	}
	return orders
}

// eachChild is [eachKind] for a child. Its subscription exists, with no consumer.
func eachChild(t *testing.T, test func(t *testing.T, s system, role string)) {
	eachKind(t, func(t *testing.T, s system, _ framework.SubscribeOption) {
		role := "unordered"
		if strings.Contains(t.Name(), "/ordered/") {
			role = "ordered"
		}
		s.start(t, childMail(role)).stop()
		test(t, s, role)
	})
}

func slowPayments(n, millis int) (events []framework.Event, orders []string) {
	for i := range n {
		events, orders = append(events, Paid{Order: fmt.Sprint(i), N: millis}), append(orders, fmt.Sprint(i))
	}
	return events, orders
}

// observer starts an app that can inspect the child's subscription and takes none
// of its messages.
func (s system) observer(t *testing.T, role string) *app {
	if s.database != "" {
		return s.start(t)
	}
	var a *app
	a = s.wire(t, childMail(role), fx.Invoke(func(lifecycle fx.Lifecycle) {
		lifecycle.Append(fx.StartHook(func(ctx context.Context) error { return a.operator.Pause(ctx, "orders.mail") }))
	}))
	require.NoError(t, a.Start(t.Context()))
	return a
}

func TestSigtermLetsRunningHandlersFinishOnce(t *testing.T) {
	eachChild(t, func(t *testing.T, s system, role string) {
		a := s.observer(t, role)
		events, want := slowPayments(80, 200)
		a.publish(events...)
		child := s.child(t, role)
		eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(printed(child, "began")), 8) })

		require.NoError(t, child.Terminate(t.Context()))
		assert.ElementsMatch(t, printed(child, "began"), printed(child, "ended"))
		assert.Less(t, len(printed(child, "began")), 80, "it drained the backlog and not just the running handlers")

		require.NoError(t, child.Start())
		eventually(t, func(c *assert.CollectT) { assert.Subset(c, printed(child, "ended"), want) })
		require.NoError(t, child.Terminate(t.Context()))
		assert.ElementsMatch(t, want, printed(child, "began"))
		assert.Zero(t, a.awaitQuiet("orders.mail").Poisoned)
	})
}

func TestMessageThatKillsTheProcessIsPoisonedAlone(t *testing.T) {
	eachChild(t, func(t *testing.T, s system, role string) {
		a := s.observer(t, role)
		events, want := slowPayments(40, 20)
		a.publish(events[:4]...)
		a.publish(Paid{Order: "killer"})
		a.publish(events[4:]...)
		a.awaitSent()

		child, deaths := s.child(t, role), 0
		eventually(t, func(c *assert.CollectT) {
			select {
			case <-child.Exited():
				deaths++
				require.NoError(c, child.Start())
			default:
			}
			status, err := a.operator.Status(t.Context(), "orders.mail")
			require.NoError(c, err)
			assert.Positive(c, status.Poisoned)
			assert.Subset(c, printed(child, "ended"), want)
		})
		got := a.awaitPoisoned("orders.mail", 1)[0]
		assert.Equal(t, "killer", got.Key)
		assert.Contains(t, got.Cause, "the process died")
		assert.LessOrEqual(t, deaths, 8)
	})
}

func TestDeathBetweenCommitAndAckLeavesOneEffect(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		s.start(t, books()).stop()
		a := s.start(t)
		a.publish(Paid{Order: "a"})
		a.awaitSent()
		receive(t, s.child(t, "dies before ack").Exited())
		require.Equal(t, []string{"a"}, a.effects())
		a.await("orders.books", func(s framework.Status) bool { return s.Backlog == 1 })

		s.start(t, books()).awaitQuiet("orders.books")
		assert.Equal(t, []string{"a"}, a.effects())
	})
}

func TestOrderHoldsWhenTheActiveRelayIsKilled(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var seen journal
	system{database: newDatabase(t), amqp: s.amqp}.start(t, framework.Subscribe(orders, "audit", framework.OnFunc(func(_ context.Context, e Paid) error {
		seen.add("%d", e.N)
		return nil
	})))
	// The writer has no broker, so the children's relays are the only ones.
	writer := system{database: s.database}.start(t)
	var want []string
	write := func() {
		var events []framework.Event
		for range 150 {
			events, want = append(events, Paid{Order: "a", N: len(want)}), append(want, fmt.Sprint(len(want)))
		}
		writer.publish(events...)
	}

	active := s.child(t, "relay")
	for range 3 {
		write()
		seen.await(t, len(want))
		standby := s.child(t, "relay")
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, standby.Log(), "started") })
		write()
		seen.await(t, len(want)-149)
		require.NoError(t, active.Kill())
		active = standby
	}
	assert.Equal(t, want, seen.await(t, len(want)))
}

func TestStopThatRunsOutOfTimeCancelsHandlersAndCountsNoAttempt(t *testing.T) {
	eachKind(t, func(t *testing.T, s system, kind framework.SubscribeOption) {
		attempts := make(chan int, 1)
		mail := func(hang bool) fx.Option {
			return framework.Subscribe(orders, "mail", kind, quickRetry(1), framework.OnFunc(func(ctx context.Context, _ Paid) error {
				d, _ := framework.DeliveryFrom(ctx)
				if attempts <- d.Attempt; hang {
					<-ctx.Done()
					return errors.New("interrupted")
				}
				return nil
			}))
		}
		var a *app
		// Each of these would count as a death if the stop were taken for one.
		for stop := range 8 {
			if a = s.start(t, mail(true)); stop == 0 {
				a.publish(Paid{Order: "a"})
			}
			receive(t, attempts)
			a.stopAtOnce()
		}

		a = s.start(t, mail(false))
		assert.Equal(t, 1, receive(t, attempts))
		assert.Zero(t, a.awaitQuiet("orders.mail").Poisoned)
	})
}

func TestLockedDatabaseIsAnOutageAtStartAndWhileHandling(t *testing.T) {
	t.Parallel()
	s := embeddedSystem(t)
	other := s.start(t, effects())
	lock := func() (unlock func()) {
		tx, err := other.db.Pool().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		return func() { require.NoError(t, tx.Rollback()) }
	}
	began, proceed := make(chan struct{}, 9), make(chan struct{})
	save := func(db *framework.DB, ctx context.Context, e Paid) error {
		began <- struct{}{}
		<-proceed
		return addEffect(ctx, db, e.Order)
	}

	unlock := lock()
	a := s.start(t, framework.Subscribe(orders, "books", framework.On(save), quickRetry(1)))
	require.ErrorIs(t, a.Ready(t.Context()), framework.ErrUnavailable)
	unlock()
	eventually(t, func(c *assert.CollectT) { assert.NoError(c, a.Ready(t.Context())) })

	a.publish(Paid{Order: "a"})
	receive(t, began)
	unlock = lock()
	close(proceed)
	receive(t, began)
	unlock()
	assert.Zero(t, a.awaitQuiet("orders.books").Poisoned)
	assert.Equal(t, []string{"a"}, a.effects())
}

func (a *app) stopAtOnce() {
	ctx, cancel := context.WithCancel(a.t.Context())
	cancel()
	require.ErrorIs(a.t, a.Stop(ctx), context.Canceled)
}

func TestHandlerThatSucceedsAsItIsCancelledDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	s := embeddedSystem(t)
	var seen journal
	a := s.start(t, framework.Subscribe(orders, "mail", framework.OnFunc(func(ctx context.Context, e Paid) error {
		defer func() { <-ctx.Done() }()
		return seen.paid(ctx, e)
	})))
	a.publish(Paid{Order: "a"})
	seen.await(t, 1)
	a.stopAtOnce()

	s.start(t, framework.Subscribe(orders, "mail", framework.OnFunc(seen.paid))).awaitQuiet("orders.mail")
	assert.Equal(t, []string{"paid a"}, seen.all())
}
