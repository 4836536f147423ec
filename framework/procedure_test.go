package framework_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework"
)

type ask struct{ Units int64 }

func (a ask) Validate() error {
	if a.Units < 0 {
		return errors.New("units is negative")
	}
	return nil
}

var quote = framework.NewProcedure[ask, int64]("pricing.quote")

// caller returns an app that can call the server's procedures.
func (s system) caller(t *testing.T, server *app, options ...fx.Option) *app {
	if s.amqp == "" {
		return server
	}
	return system{amqp: s.amqp}.start(t, options...)
}

func TestEachCallGetsItsOwnReplyOrError(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		server := s.start(t, framework.AnswerFunc(quote, func(_ context.Context, a ask) (int64, error) {
			switch a.Units {
			case 404:
				return 0, fmt.Errorf("article: %w", framework.ErrNotFound)
			case 500:
				panic("password=hunter2")
			}
			return 1<<60 + a.Units, nil
		}))
		via := s.caller(t, server).publisher
		var calls errgroup.Group
		for units := range int64(300) {
			calls.Go(func() error {
				cents, err := quote.Call(t.Context(), via, ask{units})
				assert.Equal(t, 1<<60+units, cents)
				return err
			})
		}
		require.NoError(t, calls.Wait())

		_, err := quote.Call(t.Context(), via, ask{404})
		remote, ok := errors.AsType[*framework.RemoteError](err)
		require.True(t, ok, err)
		assert.Equal(t, "article: not found", remote.Message)
		require.ErrorIs(t, err, framework.ErrNotFound)
		require.NotErrorIs(t, err, framework.ErrConflict)
		_, err = quote.Call(t.Context(), via, ask{500})
		require.EqualError(t, err, "call pricing.quote: the handler panicked")
		_, err = quote.Call(t.Context(), via, ask{-1})
		require.ErrorContains(t, err, "units is negative")
		_, err = framework.NewProcedure[string, int64]("pricing.quote").Call(t.Context(), via, "ten")
		require.ErrorContains(t, err, "cannot unmarshal string")
		_, err = framework.NewProcedure[ask, int64]("pricing.qoute").Call(t.Context(), via, ask{})
		require.ErrorIs(t, err, framework.ErrUnroutable)
		require.ErrorContains(t, server.db.Transact(t.Context(), func(ctx context.Context, _ framework.Tx) error {
			_, err := quote.Call(ctx, server.publisher, ask{})
			return err
		}), "a transaction must not wait")
	})
}

func TestACallsDeadlineAndTraceReachItsHandler(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		spans := tracetest.NewSpanRecorder()
		provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
		traced := fx.Provide(func() trace.TracerProvider { return provider })
		ended := make(chan error, 10)
		server := s.start(t, traced, framework.AnswerFunc(quote, func(ctx context.Context, a ask) (int64, error) {
			if a.Units > 0 {
				return 1, nil
			}
			<-ctx.Done()
			ended <- ctx.Err()
			return 0, ctx.Err()
		}))
		via := s.caller(t, server, traced).publisher
		_, err := quote.Call(t.Context(), via, ask{1})
		require.NoError(t, err)
		require.Len(t, spans.Ended(), 2)
		answer, call := spans.Ended()[0], spans.Ended()[1]
		assert.Equal(t, []string{"answer pricing.quote", "call pricing.quote"}, []string{answer.Name(), call.Name()})
		assert.Equal(t, call.SpanContext().SpanID(), answer.Parent().SpanID())

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = quote.Call(ctx, via, ask{0})
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.ErrorIs(t, receive(t, ended), context.DeadlineExceeded)
	})
}

func TestAStopAnswersTheCallsInHandAndALateRequestIsDropped(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	proxy, proxied := s.proxied(t)
	var seen journal
	release := make(chan struct{})
	module := framework.AnswerFunc(quote, func(_ context.Context, a ask) (int64, error) {
		seen.add("%d", a.Units)
		<-release
		return a.Units, nil
	})
	server, via := s.start(t, module), proxied.start(t).publisher
	call := func(ctx context.Context, units int64) <-chan error {
		result := make(chan error, 1)
		go func() {
			_, err := quote.Call(ctx, via, ask{units})
			result <- err
		}()
		return result
	}
	cut := call(t.Context(), 1)
	seen.await(t, 1)
	proxy.Cut()
	require.ErrorIs(t, receive(t, cut), framework.ErrUnavailable)
	require.NoError(t, proxy.Restore())

	inHand := call(t.Context(), 2)
	seen.await(t, 2)
	go server.stop()
	eventually(t, func(c *assert.CollectT) { assert.Error(c, server.Ready(t.Context())) })
	close(release)
	require.NoError(t, receive(t, inHand))
	server.stop()

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, receive(t, call(ctx, 3)), context.DeadlineExceeded)
	client := s.client(t)
	eventually(t, func(c *assert.CollectT) {
		queue, err := client.QueueDeclarePassive("pricing.quote", true, false, false, false, nil)
		require.NoError(c, err)
		assert.Zero(c, queue.Messages)
	})
	waiting := call(t.Context(), 4)
	s.start(t, module)
	require.NoError(t, receive(t, waiting))
	assert.Equal(t, []string{"1", "2", "4"}, seen.all())
}
