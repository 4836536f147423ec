package drivertest

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

// Transport checks the [driver.Transport] that the harness's module provides, and
// as a [driver.Broker] and as [driver.Calls] too if it is those. If it is no broker, the
// module must also provide the [driver.Store] whose log it reads.
func Transport(t *testing.T, harness Harness) {
	runChecks(t, harness, "Transport", []check{
		{"CarriesMessagesIntact", transportIntact},
		{"SubscriptionGetsItsTopicFromDeclareOn", fanout},
		{"PrefetchBoundsDeliveries", prefetch},
		{"UnacknowledgedMessagesComeAgain", redelivery},
		{"StopRecordsAcknowledgements", lastAcknowledgements},
		{"OrderedReplicasTakeTurns", handover},
		{"UnorderedReplicasShareTheWork", competition},
		{"RequeueReachesOneSubscription", requeue},
		{"RequeueWaitsForItsOwnDelay", requeueDelays},
		{"EventsKnowTheirPlace", places},
		{"PartitionsAndRemove", partitions},
		{"Depth", depth},
		{"CancelledCalls", cancelledTransportCalls},
	})
	runChecks(t, harness, "Sift", siftChecks())
	runChecks(t, harness, "Layout", layoutChecks())
	transport := connect(t, harness(t)).Transport
	if _, ok := transport.(driver.Calls); ok {
		runChecks(t, harness, "Calls", callChecks())
	}
	if _, ok := transport.(driver.Broker); ok {
		runChecks(t, harness, "Broker", brokerChecks())
	}
}

func ordered(name string) driver.Subscription {
	return driver.Subscription{Topic: topic, Name: name, Ordered: true}
}

func unordered(name string) driver.Subscription { return driver.Subscription{Topic: topic, Name: name} }

// process is one user of a transport.
type process struct {
	driver.Transport
	store driver.Store
	stop  func()
}

// connect starts a process, which declares subs.
func connect(t *testing.T, module fx.Option, subs ...driver.Subscription) process {
	t.Helper()
	var parts struct {
		fx.In
		Transport driver.Transport
		Store     driver.Store `optional:"true"`
	}
	stop := start(t, module, &parts)
	if parts.Store != nil {
		require.NoError(t, parts.Store.Migrate(t.Context()))
	}
	for _, sub := range subs {
		require.NoError(t, parts.Transport.Declare(t.Context(), sub))
	}
	return process{parts.Transport, parts.Store, stop}
}

func (p process) publish(t *testing.T, messages ...driver.Message) {
	t.Helper()
	if broker, ok := p.Transport.(driver.Broker); ok {
		got(broker.Publish(t.Context(), messages...)).must(t)
		return
	}
	require.NotNil(t, p.store, "a transport that is no broker needs a store")
	require.NoError(t, p.store.Append(t.Context(), nil, plain(messages...)))
}

// expectNoMore checks that nothing waits ahead of a new event.
func (p process) expectNoMore(t *testing.T, receivers ...*receiver) {
	t.Helper()
	p.publish(t, event("marker", ""))
	for _, r := range receivers {
		r.expect(event("marker", ""))
	}
}

func (p process) awaitDepth(t *testing.T, sub driver.Subscription, want driver.Depth) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Equal(c, got(want, nil), got(p.Depth(t.Context(), sub)))
	}, patience, tick)
}

func transportIntact(t *testing.T, module fx.Option) {
	sub, messages := ordered("email"), append(awkward(), stream("order", "a", 1).Messages...)
	p := connect(t, module, sub)
	r := p.consume(t, sub)
	p.publish(t, messages...)
	requireSame(t, messages, r.take(len(messages)))

	for _, m := range messages {
		require.NoError(t, p.Poison(t.Context(), sub, m))
	}
	requireSame(t, messages, p.poisoned(t, sub))
	require.NoError(t, p.Requeue(t.Context(), sub, 0, messages...))
	requireSame(t, messages, r.take(len(messages)))
}

func fanout(t *testing.T, module fx.Option) {
	early, late, messages := ordered("early"), unordered("late"), events("e", 4)
	foreign := event("foreign", "")
	foreign.Topic = "stock"
	producer := connect(t, module)
	connect(t, module, early).stop()
	producer.publish(t, messages[0], foreign, messages[1])
	p := connect(t, module, early, late)
	producer.publish(t, messages[2:]...)

	a, b := p.consume(t, early), p.consume(t, late)
	a.expect(messages...)
	b.expect(messages[2:]...)
	producer.expectNoMore(t, a, b)
}

// prefetch keeps back its acknowledgements for as long as another subscription
// takes to drain the same backlog. The receiver checks the bound.
func prefetch(t *testing.T, module fx.Option) {
	slow, quick, messages := ordered("slow"), ordered("quick"), events("e", manySmall)
	p := connect(t, module, slow, quick)
	r := p.consume(t, slow)
	p.publish(t, messages...)
	require.NoError(t, p.Requeue(t.Context(), slow, 0, events("requeued", driver.Prefetch)...))
	p.consume(t, quick).expect(messages...)

	// One slow message does not stop the flow.
	stuck := r.hold(1)[0]
	all := append(r.take(manySmall+driver.Prefetch-1), stuck.Message)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids(all)))), len(all), "some came twice")
}

func redelivery(t *testing.T, module fx.Option) {
	for _, sub := range []driver.Subscription{ordered("email"), unordered("sales")} {
		p, messages := connect(t, module, sub), events(sub.Name, 6)
		p.publish(t, messages...)
		r := p.consume(t, sub)
		held := r.hold(len(messages))
		assert.False(t, slices.ContainsFunc(held, func(d driver.Delivery) bool { return d.Redelivered }))
		held[1].Ack()
		held[0].Ack()
		r.stop()
		held[2].Ack() // too late

		r = p.consume(t, sub)
		held[3].Ack() // nor does it count for the next call
		for i, d := range r.hold(4) {
			assert.Equal(t, messages[2+i].ID, d.Message.ID)
			assert.True(t, d.Redelivered)
		}
		r.stop()
		p.stop()

		p = connect(t, module)
		r = p.consume(t, sub)
		r.expect(messages[2:]...)
		p.expectNoMore(t, r)
	}
}

func lastAcknowledgements(t *testing.T, module fx.Option) {
	for _, sub := range []driver.Subscription{ordered("email"), unordered("sales")} {
		connect(t, module, sub).stop()
		for round := range 4 {
			p, messages := connect(t, module), events(sub.Name+string(rune('a'+round)), 300)
			p.publish(t, messages...)
			r := p.consume(t, sub)
			held := r.hold(len(messages))
			require.Equal(t, messages[0].ID, held[0].Message.ID, "an acknowledged message came again")
			for _, d := range slices.Backward(held) {
				d.Ack()
			}
			r.stop()
			p.stop()
		}
	}
}

func handover(t *testing.T, module fx.Option) {
	sub, messages := ordered("email"), events("e", driver.Prefetch+200)
	p := connect(t, module, sub)
	active := p.consume(t, sub)
	p.expectNoMore(t, active)
	standby := connect(t, module, sub).consume(t, sub)
	p.publish(t, messages...)
	active.expect(messages[:100]...)
	require.Empty(t, standby.deliveries, "two consumers are active")

	active.stop()
	standby.expect(messages[100:]...)
	p.expectNoMore(t, standby)
}

func competition(t *testing.T, module fx.Option) {
	sub, messages := unordered("email"), events("e", 200)
	p := connect(t, module, sub)
	a, b := p.consume(t, sub), connect(t, module, sub).consume(t, sub)
	p.publish(t, messages...)
	require.Eventually(t, func() bool { return len(a.deliveries)+len(b.deliveries) >= len(messages) }, patience, tick)
	assert.ElementsMatch(t, ids(messages), ids(append(a.take(len(a.deliveries)), b.take(len(b.deliveries))...)))
}

func requeue(t *testing.T, module fx.Option) {
	subs, bystander := []driver.Subscription{ordered("email"), unordered("sales")}, unordered("bystander")
	p := connect(t, module, append(subs, bystander)...)
	for _, sub := range subs {
		require.NoError(t, p.Requeue(t.Context(), sub, 0))
		require.NoError(t, p.Requeue(t.Context(), sub, 0, event(sub.Name+" at once", "")))
		require.NoError(t, p.Requeue(t.Context(), sub, time.Millisecond, event(sub.Name+" delayed", "")))
	}
	p.stop()

	p = connect(t, module)
	for _, sub := range subs {
		r := p.consume(t, sub)
		r.hold(2)
		r.stop()
		r = p.consume(t, sub)
		r.expect(event(sub.Name+" at once", ""), event(sub.Name+" delayed", ""))
		r.stop()
		p.awaitDepth(t, sub, driver.Depth{})
	}
	p.expectNoMore(t, p.consume(t, bystander))
}

func requeueDelays(t *testing.T, module fx.Option) {
	const delay = 420 * time.Millisecond
	sub, soon := unordered("email"), awkward()[:1]
	p := connect(t, module, sub)
	r := p.consume(t, sub)
	require.NoError(t, p.Requeue(t.Context(), sub, time.Hour, events("late", driver.Prefetch+1)...))
	require.NoError(t, p.Requeue(t.Context(), sub, delay, soon...)) // whatever a first use sets up is not timed
	r.take(1)

	began := time.Now()
	require.NoError(t, p.Requeue(t.Context(), sub, delay, soon...))
	arrived := r.take(1)
	assert.GreaterOrEqual(t, time.Since(began), delay)
	requireSame(t, soon, arrived)
	p.expectNoMore(t, r)
}

func depth(t *testing.T, module fx.Option) {
	sub, other := ordered("email"), ordered("sales")
	p := connect(t, module, sub, other)
	p.awaitDepth(t, sub, driver.Depth{})
	p.publish(t, events("e", 3)...)
	require.NoError(t, p.Requeue(t.Context(), sub, 0, event("requeued", "")))
	require.NoError(t, p.Poison(t.Context(), sub, event("poisoned", "")))
	connect(t, module).awaitDepth(t, sub, driver.Depth{Waiting: 4, Poisoned: 1})

	p.consume(t, sub).take(4)
	p.awaitDepth(t, sub, driver.Depth{Poisoned: 1})
	p.awaitDepth(t, other, driver.Depth{Waiting: 3})
}

func cancelledTransportCalls(t *testing.T, module fx.Option) {
	sub, ctx, m := unordered("email"), cancelled(t), event("a", "")
	p := connect(t, module, sub)
	for call, err := range map[string]error{
		"Declare":         p.Declare(ctx, sub),
		"Requeue":         p.Requeue(ctx, sub, 0, m),
		"delayed Requeue": p.Requeue(ctx, sub, time.Millisecond, m),
		"Poison":          p.Poison(ctx, sub, m),
		"Sift":            p.Sift(ctx, sub, func([]driver.Message) ([]int, error) { return nil, nil }),
		"Depth":           got(p.Depth(ctx, sub)).err,
	} {
		require.ErrorIs(t, err, context.Canceled, call)
	}
	require.NoError(t, p.Consume(ctx, sub, &receiver{t: t, connected: make(chan struct{}, 1)}))
	p.expectNoMore(t, p.consume(t, sub))
	assert.Empty(t, p.poisoned(t, sub))
}
