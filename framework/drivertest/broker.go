package drivertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

func brokerChecks() []check {
	onBroker := func(name string, run func(*testing.T, process, driver.Broker)) check {
		return check{name, func(t *testing.T, module fx.Option) {
			p := connect(t, module)
			run(t, p, p.Transport.(driver.Broker))
		}}
	}
	return []check{
		onBroker("CountsUnroutableMessages", unroutable),
		onBroker("ConcurrentCallsKeepTheirOrderAndCounts", concurrentPublishes),
		onBroker("AskReachesEveryoneAtAnAddress", asking),
		onBroker("CancelledCalls", cancelledBrokerCalls),
	}
}

func inTopic(topic string, messages []driver.Message) []driver.Message {
	messages = slices.Clone(messages)
	for i := range messages {
		messages[i].Topic = topic
	}
	return messages
}

func unroutable(t *testing.T, p process, broker driver.Broker) {
	ctx, sub, messages := t.Context(), ordered("email"), events("e", manySmall)
	require.NoError(t, broker.Ping(ctx))
	assert.Zero(t, got(broker.Publish(ctx)).must(t))
	assert.Equal(t, 2, got(broker.Publish(ctx, messages[0], messages[0])).must(t), "a topic that nobody declared")
	require.NoError(t, broker.DeclareTopic(ctx, driver.Topic{Name: topic}))
	assert.Equal(t, len(messages), got(broker.Publish(ctx, messages...)).must(t))

	require.NoError(t, broker.Declare(ctx, sub))
	require.NoError(t, broker.DeclareTopic(ctx, driver.Topic{Name: topic}))
	assert.Equal(t, 3, got(broker.Publish(ctx, slices.Concat(inTopic("stock", messages[:3]), messages[:2])...)).must(t))
	r := p.consume(t, sub)
	r.expect(messages[:2]...)
	p.expectNoMore(t, r)
}

func concurrentPublishes(t *testing.T, p process, broker driver.Broker) {
	const callers, calls, each = 8, 10, 5
	sub := ordered("email")
	require.NoError(t, broker.Declare(t.Context(), sub))
	require.NoError(t, errors.Join(together(callers, func(i int) error {
		for batch := range slices.Chunk(events(fmt.Sprint(i), calls*each), each) {
			n, err := broker.Publish(t.Context(), slices.Concat(batch, inTopic("stock", batch[:i%each]))...)
			if err != nil {
				return err
			}
			assert.Equal(t, i%each, n, "unroutable messages")
		}
		return nil
	})...))
	last := map[byte]string{}
	for _, m := range p.consume(t, sub).take(callers * calls * each) {
		require.Greater(t, m.ID, last[m.ID[0]])
		last[m.ID[0]] = m.ID
	}
}

func cancelledBrokerCalls(t *testing.T, p process, broker driver.Broker) {
	ctx, sub := cancelled(t), ordered("email")
	require.NoError(t, broker.Declare(t.Context(), sub))
	require.ErrorIs(t, broker.Ping(ctx), context.Canceled)
	require.ErrorIs(t, broker.DeclareTopic(ctx, driver.Topic{Name: topic}), context.Canceled)
	require.ErrorIs(t, got(broker.Publish(ctx, event("a", ""))).err, context.Canceled)
	p.expectNoMore(t, p.consume(t, sub))
}
