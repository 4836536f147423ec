package rabbitmq

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/testenv"
)

// calls has every method of a transport that waits for the broker.
func calls(tr *transport) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"Declare":      func(ctx context.Context) error { return tr.Declare(ctx, sales) },
		"DeclareTopic": func(ctx context.Context) error { return tr.DeclareTopic(ctx, driver.Topic{Name: "stock"}) },
		"Publish": func(ctx context.Context) error {
			_, err := tr.Publish(ctx, driver.Message{ID: "a", Topic: "stock"})
			return err
		},
		"Requeue": func(ctx context.Context) error { return tr.Requeue(ctx, sales, time.Hour, event("a")) },
		"Poison":  func(ctx context.Context) error { return tr.Poison(ctx, sales, event("a")) },
		"Sift": func(ctx context.Context) error {
			return tr.Sift(ctx, sales, func([]driver.Message) ([]int, error) { return nil, nil })
		},
		"Depth": func(ctx context.Context) error {
			_, err := tr.Depth(ctx, sales)
			return err
		},
	}
}

// With the broker down from the start every call reports an outage, and each works
// once it is up.
func TestBrokerDownAtTheStart(t *testing.T) {
	t.Parallel()
	_, url, proxy := proxied(t)
	proxy.Cut()
	tr := open(t, url)
	require.ErrorIs(t, tr.Ping(t.Context()), driver.ErrUnavailable)
	require.ErrorIs(t, tr.Consume(t.Context(), email, nil), driver.ErrUnavailable)
	for name, call := range calls(tr) {
		require.ErrorIs(t, call(t.Context()), driver.ErrUnavailable, name)
	}

	require.NoError(t, proxy.Restore())
	require.NoError(t, tr.Ping(t.Context()))
	for name, call := range calls(tr) {
		require.NoError(t, call(t.Context()), name)
	}
}

// Through 25 lost connections, more than a quorum queue allows by default, a backlog
// larger than the prefetch keeps every message and its order.
func TestOrderSurvivesRepeatedReconnects(t *testing.T) {
	t.Parallel()
	direct, url, proxy := proxied(t)
	backlog := events("e", 2*driver.Prefetch)
	publish(t, open(t, direct, email), backlog...)
	tr, next := open(t, url), 0
	// advance acknowledges n more messages. A cut may lose the last acknowledgements,
	// so those messages may come again first.
	advance := func(r *receiver, n int, redelivered bool) {
		for target := next + n; next < target; {
			d := r.next()
			if d.Ack(); d.Message.ID >= backlog[next].ID {
				require.Equal(t, backlog[next].ID, d.Message.ID)
				require.True(t, d.Redelivered || !redelivered)
				next++
			}
		}
	}
	for round := range 25 {
		r := consume(t, tr, email)
		advance(r, round%3*10, round > 0)
		if round%5 == 4 {
			r.stop()
			continue
		}
		proxy.Cut()
		r.lost()
		require.NoError(t, proxy.Restore())
	}
	advance(consume(t, tr, email), len(backlog)-next, false)
	awaitDepth(t, tr, email, driver.Depth{})
}

// A link that is cut again and again, under every kind of call, leaves no goroutine,
// channel or connection behind. The test counts goroutines, so it runs alone.
func TestRepeatedCutsLeakNothing(t *testing.T) {
	_, url, proxy := proxied(t)
	before := goleak.IgnoreCurrent()
	tr := open(t, url, sales)
	for range 8 {
		r := consume(t, tr, email)
		results := make(chan error)
		for _, call := range calls(tr) {
			go func() {
				var err error
				for done := false; err == nil; done = true {
					if err = call(t.Context()); !done {
						results <- nil
					}
				}
				results <- err
			}()
		}
		for range calls(tr) {
			require.NoError(t, await(t, results, "a call to return"))
		}
		proxy.Cut()
		r.lost()
		for range calls(tr) {
			require.ErrorIs(t, await(t, results, "a call to fail"), driver.ErrUnavailable)
		}
		require.NoError(t, proxy.Restore())
	}
	for range 3 {
		consume(t, tr, email).stop()
		for _, call := range calls(tr) {
			rideOut(t, func() error { return call(t.Context()) })
		}
	}

	var channels []int
	for _, c := range listed[struct {
		VHost    string
		Channels int
	}](t, "list_connections", "vhost", "channels") {
		if c.VHost == vhostOf(t, url) {
			channels = append(channels, c.Channels)
		}
	}
	assert.ElementsMatch(t, []int{0, 3}, channels, "only the publisher keeps channels, one for each exchange")

	tr.close()
	require.NoError(t, proxy.Close())
	goleak.VerifyNone(t, before)
}

// On a link that has gone silent every call gives up with its context. Those who
// share the connection lose nothing by that, and go on when the link does.
func TestFrozenLinkHonoursDeadlines(t *testing.T) {
	t.Parallel()
	_, url, proxy := proxied(t)
	tr := open(t, url, sales)
	r := consume(t, tr, email)
	publish(t, tr, event("before"))
	r.expect(event("before"))

	proxy.Freeze()
	for name, call := range calls(tr) {
		requireDeadline(t, name, call)
	}
	requireDeadline(t, "Consume", func(ctx context.Context) error {
		require.NoError(t, tr.Consume(ctx, sales, nil))
		return ctx.Err()
	})
	requireDeadline(t, "connecting", open(t, url).Ping)

	require.NoError(t, proxy.Restore())
	publish(t, tr, event("after"))
	r.expect(event("after"))
	for name, call := range calls(tr) {
		require.NoError(t, call(t.Context()), name)
	}
}

// Heartbeats end a link that stays silent, also under a call with no deadline.
func TestFrozenLinkIsNoticed(t *testing.T) {
	t.Parallel()
	_, url, proxy := proxied(t)
	tr := open(t, url+"?heartbeat=2")
	r := consume(t, tr, email)
	publish(t, tr, event("before"))

	proxy.Freeze()
	large := event("large")
	large.Body = make([]byte, driver.MaxBodyBytes)
	began := time.Now()
	_, err := tr.Publish(t.Context(), large, large)
	require.ErrorIs(t, err, driver.ErrUnavailable)
	r.lost()
	assert.Less(t, time.Since(began), answerTimeout)
}

// Stopping does not wait long for a broker that says nothing.
func TestFrozenLinkDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	_, url, proxy := proxied(t)
	tr := open(t, url)
	r := consume(t, tr, sales)
	publish(t, tr, event("a"))
	d := r.next()

	proxy.Freeze()
	d.Ack()
	began := time.Now()
	r.stop()
	tr.close()
	assert.Less(t, time.Since(began), 4*closeTimeout)
	for name, call := range calls(tr) {
		require.ErrorContains(t, call(t.Context()), "closed", name)
	}
}

// Nodes that are dead or silent are passed over, at the start and later.
func TestClusterURLsFailOver(t *testing.T) {
	t.Parallel()
	direct, deadURL, dead := proxied(t)
	silent, third := testenv.NewProxy(t, rabbit.Broker(t).Addr()), testenv.NewProxy(t, rabbit.Broker(t).Addr())
	dead.Cut()
	silent.Freeze()
	tr := open(t, deadURL+", "+silent.Rewrite(direct)+"?connection_timeout=200,"+third.Rewrite(direct), email)
	r := consume(t, tr, email)
	publish(t, tr, event("a"))
	require.Equal(t, "a", r.next().Message.ID)

	third.Cut()
	r.lost()
	err := tr.Ping(t.Context())
	require.ErrorIs(t, err, driver.ErrUnavailable)
	for _, node := range []*testenv.Proxy{dead, silent, third} {
		require.ErrorContains(t, err, node.Addr())
	}
	assert.NotContains(t, err.Error(), testenv.BrokerPassword)

	require.NoError(t, dead.Restore())
	republish(t, tr, event("b"))
	consume(t, tr, email).expect(event("a"), event("b"))
}
