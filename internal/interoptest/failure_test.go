package interoptest

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

// ordeal takes a payment through a retry, the poison queue and a redrive.
type ordeal struct {
	calls  calls
	mended atomic.Bool
}

func newOrdeal() *ordeal { return &ordeal{calls: newCalls()} }

func (o *ordeal) subscribe(options ...framework.SubscribeOption) fx.Option {
	return framework.Subscribe(payments, "ledger", append(options, framework.Retry(2, time.Millisecond, time.Millisecond),
		framework.OnFunc(func(ctx context.Context, p Payment) error {
			mended := o.mended.Load()
			if o.calls.note(ctx, p); !mended {
				return errors.New("the ledger is closed")
			}
			return nil
		}))...)
}

// check compares the message with the original at each step, and returns the first
// attempt. A reader, if there is one, looks into the broker's poison queue too.
func (o *ordeal) check(t *testing.T, app service, original amqp.Delivery, readers ...client) call {
	const queue = "payments.ledger"
	first, retried := next(t, o.calls), next(t, o.calls)
	for _, reader := range readers {
		assertKept(t, original, publishing(reader.peek(t, queue+".poison")), "in the poison queue")
	}
	assert.Equal(t, first.ID, app.poisoned(t, queue, 1)[0].ID)
	o.mended.Store(true)
	n, err := app.operator.Redrive(t.Context(), queue, framework.Filter{All: true})
	require.NoError(t, err)
	require.Equal(t, 1, n)
	for step, c := range map[string]call{"at first": first, "on retry": retried, "on redrive": next(t, o.calls)} {
		assertKept(t, original, c.message, step)
		assert.Equal(t, []any{first.ID, first.Key, first.value}, []any{c.ID, c.Key, c.value}, step)
	}
	o.mended.Store(false)
	return first
}

func publishing(d amqp.Delivery) amqp.Publishing {
	return amqp.Publishing{
		Headers: d.Headers, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, Priority: d.Priority, CorrelationId: d.CorrelationId,
		ReplyTo: d.ReplyTo, MessageId: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, AppId: d.AppId, Body: d.Body,
	}
}

// assertKept lets Millrace add headers and make a message persistent, and change nothing else.
func assertKept(t *testing.T, original amqp.Delivery, got amqp.Publishing, step string) {
	t.Helper()
	essence := func(p amqp.Publishing) amqp.Publishing {
		headers := amqp.Table{}
		for name, value := range p.Headers {
			if at, ok := value.(time.Time); ok {
				value = at.UTC()
			}
			if _, sent := original.Headers[name]; sent {
				headers[name] = value
			}
		}
		p.Headers, p.Timestamp, p.DeliveryMode = headers, p.Timestamp.UTC(), 0
		return p
	}
	assert.Equal(t, essence(publishing(original)), essence(got), step)
}

// Each kind of subscription keeps a failed message in another place.
func TestAMessageSurvivesFailure(t *testing.T) {
	t.Parallel()
	body := []byte(`{"account":"a","cents":1}`)
	cloudEvent := func(prefix, messageID string) amqp.Publishing {
		return amqp.Publishing{Body: body, MessageId: messageID, Headers: amqp.Table{
			prefix + "specversion": "1.0", prefix + "type": "payment.made", prefix + "source": "/till", prefix + "id": prefix + "1",
			prefix + "time": "2026-03-01T10:00:00.000+02:00", prefix + "partitionkey": int32(7),
		}}
	}
	whole := structured(`"id":"1","data":` + string(body))
	whole.MessageId = "1"
	messages := map[string]amqp.Publishing{
		"full": fullPayment(), "bare": {Body: body},
		"cloudEvents_": cloudEvent("cloudEvents_", "cloudEvents_1"), "cloudEvents:": cloudEvent("cloudEvents:", ""), "ce-": cloudEvent("ce-", "ce-1"),
		"structured": whole,
	}
	for name, c := range map[string]struct {
		storeless, existing bool
		option              framework.SubscribeOption
	}{
		"ordered":               {},
		"unordered, no store":   {storeless: true, option: framework.Unordered()},
		"queue that others own": {existing: true, option: framework.UseQueue(framework.Queue{Existing: true})},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, ordeal, store := rabbit.VHost(t), newOrdeal(), newStore(t)
			sender := dial(t, url)
			sender.exchange(t, "payments", "fanout", true)
			readers := []client{sender}
			if c.existing {
				sender.queue(t, "payments.ledger", "payments", "")
				readers = nil
			}
			if c.storeless {
				store = fx.Options()
			}
			app := start(t, url, store, ordeal.subscribe(c.option, framework.DefaultType(Payment{})))
			originals := sender.read(t, sender.queue(t, "", "payments", ""))
			for name, m := range messages {
				t.Run(name, func(t *testing.T) {
					sender.send(t, "payments", "", m)
					ordeal.check(t, app, next(t, originals), readers...)
				})
			}
		})
	}
}
