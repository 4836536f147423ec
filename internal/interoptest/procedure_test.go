package interoptest

import (
	"context"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
)

func TestProceduresOnTheWire(t *testing.T) {
	t.Parallel()
	url, got := rabbit.VHost(t), newCalls()
	other := dial(t, url)
	// The queue is there first, and is not the one that Millrace would declare.
	_, err := other.QueueDeclare("quote", true, true, false, false, amqp.Table{"x-max-length": 10})
	require.NoError(t, err)
	app := start(t, url, framework.AnswerFunc(quote, func(ctx context.Context, _ Article) (Price, error) {
		deadline, _ := ctx.Deadline()
		got.note(ctx, time.Until(deadline))
		return Price{450}, nil
	}))
	replyTo := other.queue(t, "", "", "")
	replies := other.read(t, replyTo)

	t.Run("a foreign request brings its deadline and trace", func(t *testing.T) {
		other.send(t, "", "quote", amqp.Publishing{
			ReplyTo: replyTo, CorrelationId: "\x00\xff", ContentEncoding: "UTF-8", Body: []byte(`{"sku":"tea"}`),
			Headers: amqp.Table{"millrace-timeout-ms": int32(600_000), "traceparent": traceparent},
		})
		c, reply := next(t, got), next(t, replies)
		assert.Greater(t, c.value, 5*time.Minute)
		assert.Equal(t, traceID, c.trace.String())
		assert.Equal(t, []string{"\x00\xff", "application/json", `{"cents":450}`}, []string{reply.CorrelationId, reply.ContentType, string(reply.Body)})
	})
	t.Run("an unreadable request gets an error", func(t *testing.T) {
		other.send(t, "", "quote", amqp.Publishing{ReplyTo: replyTo, Body: []byte("tea")})
		reply := next(t, replies)
		assert.Contains(t, reply.Headers["millrace-error"], "invalid character")
		assert.Empty(t, reply.Body)
	})
	t.Run("a foreign server's error is a RemoteError", func(t *testing.T) {
		requests, failed := other.read(t, other.queue(t, "square", "", "")), make(chan error, 1)
		go func() {
			_, err := square.Call(t.Context(), app.Publisher, 3)
			failed <- err
		}()
		request := next(t, requests)
		ms, err := strconv.Atoi(request.Expiration)
		require.NoError(t, err)
		assert.InDelta(t, 20_000, ms, 10_001, "what is left of 30 seconds")
		assert.Contains(t, request.Headers, "millrace-timeout-ms")
		other.send(t, "", request.ReplyTo, amqp.Publishing{
			CorrelationId: request.CorrelationId, Headers: amqp.Table{"millrace-error": "busy", "millrace-error-kind": "unavailable"},
		})
		err = next(t, failed)
		var remote *framework.RemoteError
		require.ErrorAs(t, err, &remote)
		assert.Equal(t, "busy", remote.Message)
		assert.ErrorIs(t, err, framework.ErrUnavailable)
	})
}
