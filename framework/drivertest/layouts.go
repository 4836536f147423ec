package drivertest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

func layoutChecks() []check {
	return []check{
		{"WorkQueueKeepsJobsForItsFirstWorker", workQueue},
		{"BroadcastReachesEachProcessFromItsDeclareOn", broadcast},
	}
}

func workQueue(t *testing.T, module fx.Option) {
	shape, sub := driver.Topic{Name: topic, Kind: driver.WorkQueue, Queue: driver.Queue{Name: "jobs"}}, unordered("worker")
	sub.Layout = &driver.Layout{Topic: shape, Queue: shape.Queue}
	producer := connect(t, module)
	if broker, ok := producer.Transport.(driver.Broker); ok {
		require.NoError(t, broker.DeclareTopic(t.Context(), shape))
	}
	producer.publish(t, event("early", ""))
	r := connect(t, module, sub).consume(t, sub)
	r.expect(event("early", ""))
	producer.expectNoMore(t, r)
}

func broadcast(t *testing.T, module fx.Option) {
	sub := unordered("cache")
	sub.Layout = &driver.Layout{Topic: driver.Topic{Name: topic}, Broadcast: true}
	first := connect(t, module, sub)
	first.publish(t, event("early", ""))
	second := connect(t, module, sub)
	early, late := first.consume(t, sub), second.consume(t, sub)
	early.expect(event("early", ""))
	first.expectNoMore(t, early, late)
}

func callChecks() []check {
	return []check{{"CallGetsItsReplyOrEndsWithItsContext", calls}}
}

func calls(t *testing.T, module fx.Option) {
	transport := connect(t, module).Transport.(driver.Calls)
	request := driver.Message{Headers: map[string]string{"tenant": "zürich"}, Body: []byte("ping")}
	_, declared, err := transport.Call(t.Context(), "echo", request)
	require.NoError(t, err)
	assert.False(t, declared)

	require.NoError(t, transport.DeclareProcedure(t.Context(), "echo"))
	impatient, cancel := context.WithTimeout(t.Context(), tick)
	defer cancel()
	_, _, err = transport.Call(impatient, "echo", request)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	answering, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() {
		ended <- transport.Answer(answering, "echo", 2, func(m driver.Message) driver.Message {
			return driver.Message{Headers: map[string]string{"for": m.Headers["tenant"]}, Body: append([]byte("re: "), m.Body...)}
		})
	}()
	reply, declared, err := transport.Call(t.Context(), "echo", request)
	require.NoError(t, err)
	assert.Equal(t, []any{true, "re: ping", "zürich"}, []any{declared, string(reply.Body), reply.Headers["for"]})
	stop()
	assert.NoError(t, <-ended)
}
