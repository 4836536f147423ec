package framework_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
)

// clerk notes the payments of each order in turn. Until it is mended, it fails those with a note.
type clerk struct {
	mended atomic.Bool
	mu     sync.Mutex
	seen   map[string][]int
}

func (c *clerk) as(name string, options ...framework.SubscribeOption) fx.Option {
	return framework.Subscribe(orders, name, append(options, framework.OnFunc(c.note))...)
}

func (c *clerk) note(_ context.Context, e Paid) error {
	switch {
	case e.Note == "poison" && !c.mended.Load():
		return framework.Permanent(errors.New("no"))
	case e.Note == "retry" && !c.mended.Load():
		return framework.RetryAfter(2*time.Second, errors.New("later"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.seen == nil {
		c.seen = map[string][]int{}
	}
	c.seen[e.Order] = append(c.seen[e.Order], e.N)
	return nil
}

func (c *clerk) await(t *testing.T, want map[string][]int) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		c.mu.Lock()
		defer c.mu.Unlock()
		assert.Equal(collect, want, c.seen)
	})
}

// deaths ends an operation just after each of its steps, the first time that it gets there.
type deaths struct{ met sync.Map }

var errDied = errors.New("died")

func (d *deaths) after(step string, err error) error {
	if _, before := d.met.LoadOrStore(step, true); err == nil && !before {
		return errDied
	}
	return err
}

type dyingStore struct {
	driver.Store
	*deaths
}

func (s dyingStore) Relabel(ctx context.Context, from, to string) error {
	return s.after("relabel "+from, s.Store.Relabel(ctx, from, to))
}

func (s dyingStore) Unregister(ctx context.Context, queue string) error {
	return s.after("unregister", s.Store.Unregister(ctx, queue))
}

type dyingBroker struct {
	driver.Broker
	driver.Admin
	*deaths
}

func (b dyingBroker) Divert(ctx context.Context, from, to driver.Subscription) error {
	return b.after("divert", b.Admin.Divert(ctx, from, to))
}

func (b dyingBroker) HandOver(ctx context.Context, from, to driver.Subscription, formerly []string) error {
	return b.after("hand over", b.Admin.HandOver(ctx, from, to, formerly))
}

func (b dyingBroker) Poison(ctx context.Context, sub driver.Subscription, m driver.Message) error {
	return b.after("poison", b.Broker.Poison(ctx, sub, m))
}

func (b dyingBroker) Erase(ctx context.Context, sub driver.Subscription) error {
	return b.after("erase", b.Admin.Erase(ctx, sub))
}

// dying returns an operator whose work keeps being cut short.
func (s system) dying(t *testing.T) *framework.Operator {
	d := &deaths{}
	return s.start(t, framework.Passive(), fx.Decorate(func(store driver.Store) driver.Store { return dyingStore{store, d} }),
		fx.Decorate(func(transport driver.Transport) driver.Transport {
			if broker, ok := transport.(driver.Broker); ok {
				return dyingBroker{broker, broker.(driver.Admin), d}
			}
			return transport
		})).operator
}

func (s system) refuses(t *testing.T, says string, module fx.Option) {
	t.Helper()
	require.ErrorContains(t, s.wire(t, module).Start(t.Context()), says)
}

func (s system) awaitGone(t *testing.T, queues ...string) {
	t.Helper()
	for i := 0; i < len(queues) && s.amqp != ""; i++ {
		eventually(t, func(c *assert.CollectT) {
			_, err := s.client(t).QueueDeclarePassive(queues[i], true, false, false, false, nil)
			assert.ErrorContains(c, err, "NOT_FOUND", queues[i])
		})
	}
}

// stream publishes the payments of one order until it is stopped, and then returns their
// numbers. On a broker it is another program, whose messages have no id and are in no log.
func (s system) stream(t *testing.T, producer *app) (stop func() []int) {
	send := func(n int) error { return producer.publisher.Publish(t.Context(), orders, Paid{Order: "live", N: n}) }
	if s.amqp != "" {
		channel := s.client(t)
		require.NoError(t, channel.Confirm(false))
		send = func(n int) error {
			confirm, err := channel.PublishWithDeferredConfirm("orders", "", false, false,
				amqp.Publishing{Type: "order.paid", Body: fmt.Appendf(nil, `{"order":"live","n":%d}`, n)})
			if err == nil && !confirm.Wait() {
				err = errors.New("refused")
			}
			return err
		}
	}
	var sent []int
	var sender sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	sender.Go(func() {
		for pace := time.Tick(50 * time.Millisecond); ctx.Err() == nil && assert.NoError(t, send(len(sent))); <-pace {
			sent = append(sent, len(sent))
		}
	})
	return func() []int {
		cancel()
		sender.Wait()
		return sent
	}
}

func TestRenameKeepsEverythingThroughDeathsWhileProducersGoOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		build      func(*testing.T) system
		partitions int
	}{
		"sqlite embedded":   {embeddedSystem, 2},
		"postgres embedded": {func(t *testing.T) system { return system{database: pg.Database(t)} }, 1},
		"sqlite rabbitmq":   {rabbitSystem, 1},
		"postgres rabbitmq": {serverSystem, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, books, split := c.build(t), &clerk{}, framework.Partitions(c.partitions)
			producer, old := s.start(t, framework.Produces(orders)), s.start(t, books.as("email", split))
			producer.publish(Paid{Order: "done"}, Paid{Order: "bad", Note: "poison"}, Paid{Order: "bad", N: 1}, Paid{Order: "slow", Note: "retry"})
			old.await("orders.email", func(s framework.Status) bool { return s.Poisoned == 1 && s.HeldKeys == 2 && s.HeldMessages == 1 })
			books.await(t, map[string][]int{"done": {0}})
			require.NoError(t, old.operator.Pause(t.Context(), "orders.email"))
			old.stop()
			producer.publish(Paid{Order: "done", N: 1}, Paid{Order: "bad", N: 2}, Paid{Order: "slow", N: 1})

			stopStream, operator, cuts := s.stream(t, producer), s.dying(t), 0
			for ; ; cuts++ {
				_, err := operator.Rename(t.Context(), "orders.email", "mailer")
				if err == nil {
					break
				}
				require.ErrorIs(t, err, errDied)
				s.refuses(t, "run it again: millrace subscriptions rename orders.email mailer", books.as([]string{"email", "mailer"}[cuts%2], split))
			}
			assert.GreaterOrEqual(t, cuts, 3)
			renamed, err := operator.Rename(t.Context(), "orders.email", "mailer")
			require.NoError(t, err)
			assert.Equal(t, "orders.mailer", renamed)
			s.refuses(t, "renamed to orders.mailer", books.as("email", split))
			_, err = producer.operator.Rename(t.Context(), "orders.mailer", "orders.post")
			require.NoError(t, err)

			all, err := operator.Subscriptions(t.Context())
			require.NoError(t, err)
			require.Len(t, all, 1)
			assert.Equal(t, []any{"orders.post", true, int64(1), int64(2)}, []any{all[0].Queue, all[0].Paused, all[0].Poisoned, all[0].HeldKeys})
			assert.Greater(t, all[0].Backlog, int64(3))

			books.mended.Store(true)
			next := s.start(t, books.as("post", split))
			require.NoError(t, next.operator.Resume(t.Context(), "orders.post"))
			_, err = next.operator.Redrive(t.Context(), "orders.post", framework.Filter{All: true})
			require.NoError(t, err)
			want := map[string][]int{"done": {0, 1}, "bad": {0, 1, 2}, "slow": {0, 1}, "live": stopStream()}
			books.await(t, want)
			s.awaitGone(t, "orders.email", "orders.email.1of2", "orders.email.poison", "orders.mailer")

			// The inbox knows a second copy of what the first name handled.
			if s.amqp != "" {
				first, err := next.operator.Latest(t.Context(), 2)
				require.NoError(t, err)
				require.NoError(t, s.client(t).Publish("orders", "", false, false, amqp.Publishing{Type: "order.paid", MessageId: first[0].ID, Body: first[0].Body}))
			}
			producer.publish(Paid{Order: "done", N: 2})
			want["done"] = []int{0, 1, 2}
			next.awaitQuiet("orders.post")
			books.await(t, want)
		})
	}
}

func TestRenameCarriesAnUnorderedRetryOnARoutedTopic(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		routed, books := framework.Wildcard("routed", Paid{}), &clerk{}
		as := func(name string) fx.Option {
			return framework.Subscribe(routed, name, framework.Bind("eu.*"), framework.Unordered(), framework.OnFunc(books.note))
		}
		producer, old := s.start(t, framework.Produces(routed)), s.start(t, as("audit"))
		publish := func(key, body string) {
			require.NoError(t, producer.operator.Publish(t.Context(), "routed", framework.RawMessage{Type: "order.paid", RoutingKey: key, Body: []byte(body)}))
		}
		publish("eu.de", `{"order":"slow","note":"retry"}`)
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, old.log.String(), "handler failed") })
		old.stop()
		publish("eu.fr", `{"order":"waiting"}`)
		_, err := producer.operator.Rename(t.Context(), "routed.audit", "record")
		require.NoError(t, err)
		publish("us.ny", `{"order":"unwanted"}`)
		publish("eu.it", `{"order":"later"}`)
		books.mended.Store(true)
		s.start(t, as("record"))
		s.start(t, as("record"))
		books.await(t, map[string][]int{"slow": {0}, "waiting": {0}, "later": {0}})
		s.awaitGone(t, "routed.audit")
	})
}

func (*clerk) step(context.Context, *framework.Instance[int], Paid) error { return nil }

func TestRenameIsRefusedWhereItWouldDoHarm(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		books := &clerk{}
		s.start(t, books.as("email"), books.as("spare"), books.as("sales"), books.as("own", framework.UseQueue(framework.Queue{Name: "legacy"})),
			fx.Supply(books), framework.Process[int]("flow", framework.Step(orders, (*clerk).step))).stop()
		operator := s.start(t, framework.Passive()).operator
		require.NoError(t, operator.Pause(t.Context(), "orders.sales"))
		s.start(t, books.as("sales"))
		_, err := operator.Rename(t.Context(), "orders.email", "mailer")
		require.NoError(t, err)
		for request, says := range map[string]string{
			"orders.sales other":   "it is running",
			"orders.mailer sales":  "has been used",
			"orders.spare email":   "has been used in another rename",
			"orders.mailer poison": "reserved",
			"orders.mailer a/b":    "letters and digits",
			"orders.flow other":    "belongs to the process flow",
			"legacy other":         "not named after it",
			"orders.typo other":    "not found",
		} {
			queue, name, _ := strings.Cut(request, " ")
			_, err := operator.Rename(t.Context(), queue, name)
			require.ErrorContains(t, err, says, request)
		}
		s.start(t, books.as("mailer"))
		s.awaitGone(t, "orders.email") // at once, since it was empty
	})
}

func TestRenameCanBeTakenBack(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		books, split, producer := &clerk{}, framework.Partitions(2), s.start(t, framework.Produces(orders))
		rename := func(queue, name string) error {
			_, err := producer.operator.Rename(t.Context(), queue, name)
			return err
		}
		s.start(t, books.as("email", split)).stop()
		producer.publish(Paid{Order: "a"})
		producer.awaitSent()
		require.NoError(t, rename("orders.email", "mailer"))
		require.NoError(t, rename("orders.mailer", "post"))
		s.refuses(t, "renamed to orders.post", books.as("email", split))
		require.ErrorIs(t, rename("orders.email", "mailer"), framework.ErrNotFound)
		if s.amqp != "" {
			require.ErrorContains(t, rename("orders.post", "email"), "orders.email still has messages")
		}

		producer.publish(Paid{Order: "a", N: 1})
		producer.awaitSent()
		require.NoError(t, rename("orders.post", "mailer"))
		s.refuses(t, "renamed to orders.mailer", books.as("post", split))
		producer.publish(Paid{Order: "a", N: 2})
		s.start(t, books.as("mailer", split))
		s.awaitGone(t, "orders.email", "orders.post")
		producer.publish(Paid{Order: "a", N: 3})
		books.await(t, map[string][]int{"a": {0, 1, 2, 3}})
	})
}

func (c *clerk) projection(name string) fx.Option {
	return fx.Options(fx.Supply(c), framework.Produces(orders), framework.Subscribe(orders, name, framework.Projection((*clerk).forget),
		framework.OnTxFunc(func(ctx context.Context, _ framework.Tx, e Paid) error { return c.note(ctx, e) })))
}

func (c *clerk) forget(context.Context, framework.Tx) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.seen)
	return nil
}

func TestRenameOfAProjectionIsFinishedOnABrokerThatComesBackEmpty(t *testing.T) {
	t.Parallel()
	s, books := rabbitSystem(t), &clerk{}
	old := s.start(t, books.projection("sales"))
	old.publish(Paid{Order: "a"})
	books.await(t, map[string][]int{"a": {0}})
	old.stop()
	producer := s.start(t, framework.Produces(orders))
	producer.publish(Paid{Order: "a", N: 1})
	producer.awaitSent()
	producer.stop()
	operator := s.dying(t)
	for range 2 { // up to the hand-over
		_, err := operator.Rename(t.Context(), "orders.sales", "totals")
		require.ErrorIs(t, err, errDied)
	}

	s.amqp = rabbitSystem(t).amqp
	_, err := s.start(t, framework.Passive()).operator.Rename(t.Context(), "orders.sales", "totals")
	require.NoError(t, err)
	s.start(t, books.projection("totals")).publish(Paid{Order: "a", N: 2})
	books.await(t, map[string][]int{"a": {0, 1, 2}})
}
