package rabbitmq

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/testenv"
)

// Clients in other languages rely on exactly these properties and headers.
func TestWireFormat(t *testing.T) {
	t.Parallel()
	url := rabbit.VHost(t)
	at := time.Date(2030, 1, 2, 3, 4, 5, 678000000, time.UTC)
	publish(t, open(t, url, sales), driver.Message{
		ID: "id-1", Topic: "orders", Type: "order.paid", Key: "order-7", Version: 2, Time: at,
		Headers: map[string]string{"traceparent": "00-a-b-01"}, Body: []byte(`{"order_id":"order-7"}`),
	})
	d := fetch(t, otherClient(t, url), "orders.sales")
	assert.Equal(t, []any{"orders", "order-7", "id-1", "order.paid", "application/json", at.Unix(), amqp.Persistent, `{"order_id":"order-7"}`},
		[]any{d.Exchange, d.RoutingKey, d.MessageId, d.Type, d.ContentType, d.Timestamp.Unix(), d.DeliveryMode, string(d.Body)})
	delete(d.Headers, "x-delivery-count") // which some versions add
	assert.Equal(t, amqp.Table{
		"_watermill_message_uuid":  "id-1",
		"cloudEvents_specversion":  "1.0",
		"cloudEvents_id":           "id-1",
		"cloudEvents_source":       "/orders",
		"cloudEvents_type":         "order.paid",
		"cloudEvents_time":         "2030-01-02T03:04:05.678Z",
		"cloudEvents_partitionkey": "order-7",
		"cloudEvents_sequence":     "2",
		"traceparent":              "00-a-b-01",
	}, d.Headers)
}

// failed returns m with the longest record that a failure can give it.
func failed(m driver.Message) driver.Message {
	cause := failure.Cause(errors.New(strings.Repeat("e", 1<<20)))
	return failure.Record{Attempts: 9, Cause: cause, At: time.Now(), TraceID: strings.Repeat("t", 32), PoisonedFrom: sales.Queue()}.On(m)
}

// ordeal sends a foreign message through a redelivery, a delayed retry, the poison
// queue and a redrive. It returns what a handler saw first, and what is left.
func ordeal(t *testing.T, p amqp.Publishing) (driver.Message, amqp.Delivery) {
	t.Helper()
	url := rabbit.VHost(t)
	tr, ch := open(t, url, sales, email), otherClient(t, url)
	require.NoError(t, ch.QueueUnbind(email.Queue(), "", "orders", nil))
	send(t, ch, "orders", p)
	r := consume(t, tr, sales)
	first := r.next().Message
	r.stop()

	r = consume(t, tr, sales)
	d := r.next()
	require.Equal(t, first, d.Message, "after a redelivery")
	require.NoError(t, tr.Requeue(t.Context(), sales, time.Millisecond, failed(d.Message)))
	d.Ack()
	d = r.next()
	require.NoError(t, tr.Poison(t.Context(), sales, failed(d.Message)))
	d.Ack()
	r.stop()

	listed := poisoned(t, tr, sales)
	require.Len(t, listed, 1)
	require.Len(t, failure.RecordOf(listed[0]).Cause, failure.MaxCause)
	require.NoError(t, tr.Requeue(t.Context(), sales, 0, poisoned(t, tr, sales)...))
	awaitDepth(t, tr, email, driver.Depth{})
	return first, fetch(t, ch, sales.Queue())
}

// Headers of every AMQP type reach handlers as text, and keep their type and value,
// as the properties do, wherever a failure takes the message.
func TestForeignMessageStaysAsItWas(t *testing.T) {
	t.Parallel()
	at := time.Unix(1_900_000_000, 0)
	p := amqp.Publishing{
		MessageId: "id-\xff\x00", Type: "legacy\xfe", Timestamp: at, ContentType: "text/plain", ContentEncoding: "gzip",
		CorrelationId: "\x00\xff\x80", ReplyTo: "replies", AppId: "erp", Priority: 3, Body: []byte{0x1f, 0x8b, 0},
		Headers: amqp.Table{
			"bool": true, "int8": int8(-8), "uint8": uint8(200), "int16": int16(-16), "uint16": uint16(60000),
			"int32": int32(-32), "uint32": uint32(4e9), "int64": int64(math.MinInt64), "float32": float32(1.5), "float64": 0.1,
			"decimal": amqp.Decimal{Scale: 2, Value: -1999}, "time": at, "void": nil, "text": "é", "latin1": "\xe9", "bytes": []byte{0, 1},
			"array": []any{int32(1), "a", []any(nil)}, "table": amqp.Table{"inner": amqp.Table{"n": int64(1)}},
			"cloudEvents_sequence": int64(5), "cloudEvents_partitionkey": int32(42),
		},
	}
	seen, d := ordeal(t, p)
	assert.Equal(t, map[string]string{
		"bool": "true", "int8": "-8", "uint8": "200", "int16": "-16", "uint16": "60000",
		"int32": "-32", "uint32": "4000000000", "int64": "-9223372036854775808", "float32": "1.5", "float64": "0.1",
		"decimal": "-1999e-2", "time": "2030-03-17T17:46:40Z", "void": "", "text": "é", "latin1": "6Q==", "bytes": "AAE=",
		"array": `[1,"a",[]]`, "table": `{"inner":{"n":1}}`,
		"millrace-content-type": "text/plain", "millrace-content-encoding": "gzip",
	}, seen.Headers)
	assert.Equal(t, []any{"aWQt/wA=", "42", int64(5)}, []any{seen.ID, seen.Key, seen.Version})

	for name, value := range p.Headers {
		assert.Contains(t, d.Headers, name)
		assert.Equal(t, value, d.Headers[name], name)
	}
	p.Headers = nil
	left := amqp.Publishing{
		MessageId: d.MessageId, Type: d.Type, Timestamp: d.Timestamp, ContentType: d.ContentType, ContentEncoding: d.ContentEncoding,
		CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo, AppId: d.AppId, Priority: d.Priority, Body: d.Body,
	}
	assert.Equal(t, p, left)
}

// An expiration, a user id or a CC header is kept under another name, so that a
// poisoned message does not expire, get refused or reach another queue.
func TestForeignMessageIsNotExpiredOrCopied(t *testing.T) {
	t.Parallel()
	cc := []any{email.Queue(), email.PoisonQueue()}
	_, d := ordeal(t, amqp.Publishing{Expiration: "60000", UserId: testenv.BrokerUser, Headers: amqp.Table{"CC": cc}})
	assert.Empty(t, d.Expiration+d.UserId)
	assert.Subset(t, d.Headers, amqp.Table{
		"millrace-original-expiration": "60000", "millrace-original-user-id": testenv.BrokerUser, "millrace-original-CC": cc,
	})
}

// A message whose headers leave no room for the broker's count or a failure's
// record is still delivered, retried and poisoned. It keeps its key and trace.
func TestForeignMessageThatFillsTheFrame(t *testing.T) {
	t.Parallel()
	const (
		frame = 128 << 10
		// The frame's own bytes, the content header's, the table's length, and the id.
		overhead = 8 + 14 + 4 + 3
	)
	for name, c := range map[string]struct {
		prefix string
		size   int
	}{"one large": {"h", frame}, "many small": {"h", 12}, "many that look like ours": {"millrace-", 100}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kept := amqp.Table{"cloudEvents_partitionkey": strings.Repeat("k", 200), "traceparent": strings.Repeat("t", 55)}
			headers := amqp.Table{"cloudEvents_partitionkey": kept["cloudEvents_partitionkey"], "traceparent": kept["traceparent"]}
			for room := frame - overhead - (wireSize(headers) - 5); room > 0; {
				name := fmt.Sprintf("%s%05d", c.prefix, len(headers))
				size := c.size
				if room < 2*(6+len(name)+size) {
					size = room - 6 - len(name)
				}
				headers[name] = strings.Repeat("v", size)
				room -= 6 + len(name) + size
			}
			seen, d := ordeal(t, amqp.Publishing{MessageId: "id", Headers: headers, Body: []byte("body")})
			assert.Len(t, seen.Headers, len(headers)-1)
			assert.Equal(t, "body", string(d.Body))
			assert.NotEmpty(t, d.Headers["millrace-dropped-headers"])
			for name, value := range kept {
				assert.Equal(t, value, d.Headers[name], name)
			}
		})
	}
}

// No string header makes the broker refuse a message, and its neighbours with it.
func TestHeadersWithAMeaningToTheBrokerJamNothing(t *testing.T) {
	t.Parallel()
	tr := open(t, rabbit.VHost(t), sales)
	r := consume(t, tr, sales)
	for _, name := range []string{"CC", "BCC", "x-death", "x-delivery-count", "x-first-death-queue", "x-delay", ""} {
		m := event("header " + name).WithHeaders(map[string]string{name: "text"})
		publish(t, tr, m)
		require.NoError(t, tr.Requeue(t.Context(), sales, time.Millisecond, m))
		r.expect(m, m)
	}
}
