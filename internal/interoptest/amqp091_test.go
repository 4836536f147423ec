package interoptest

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
)

// goNeighbour is the neighbour of [TestNeighbours] in plain amqp091-go. It gets its
// replies through the broker's direct reply-to, where the others have a queue.
func goNeighbour(t *testing.T, url string) <-chan string {
	var consumers sync.WaitGroup
	t.Cleanup(consumers.Wait) // after the connection has closed
	c, printed := dial(t, url), make(chan string, 100)
	consume := func(queue string, handle func(amqp.Delivery)) {
		deliveries := c.read(t, queue)
		consumers.Go(func() {
			for d := range deliveries {
				handle(d)
			}
		})
	}
	consume(c.queue(t, "thumbnails", "", ""), func(d amqp.Delivery) { printed <- "job " + string(d.Body) })
	c.exchange(t, "notices", "fanout", false)
	consume(c.queue(t, "", "notices", ""), func(d amqp.Delivery) { printed <- "notice " + string(d.Body) })
	c.exchange(t, "orders", "topic", true)
	consume(c.queue(t, "shipping", "orders", "order.*"), func(d amqp.Delivery) {
		printed <- fmt.Sprintf("order %s %s %s %d %t %s %s %s", d.RoutingKey, d.Type, d.ContentType, d.DeliveryMode, d.MessageId == d.Headers["cloudEvents_id"],
			d.Headers["cloudEvents_partitionkey"], strings.Split(d.Headers["traceparent"].(string), "-")[1], d.Body)
	})
	consume(c.queue(t, "square", "", ""), func(d amqp.Delivery) {
		n, _ := strconv.Atoi(string(d.Body)) // the caller checks the result
		reply := amqp.Publishing{ContentType: "text/plain", CorrelationId: d.CorrelationId, Body: []byte(strconv.Itoa(n * n))}
		assert.NoError(t, c.PublishWithContext(t.Context(), "", d.ReplyTo, false, false, reply))
	})
	printed <- "ready"

	job := amqp.Publishing{Body: []byte(`{"to":"büro@example.com","campaign":"spring"}`)}
	c.send(t, "", c.queue(t, "emails", "", ""), job, job)
	c.exchange(t, "logs", "fanout", false)
	c.send(t, "logs", "", amqp.Publishing{Body: []byte("disk at 80%")}, amqp.Publishing{Body: []byte{0, 255, 254}})
	c.exchange(t, "payments", "fanout", true)
	c.send(t, "payments", "", fullPayment())

	const replies = "amq.rabbitmq.reply-to"
	consume(replies, func(d amqp.Delivery) {
		kind, _ := d.Headers["millrace-error-kind"].(string)
		printed <- "quote " + d.CorrelationId + " " + cmp.Or(kind, string(d.Body))
	})
	for _, sku := range []string{"tea", "cocoa"} {
		c.send(t, "", "quote", amqp.Publishing{ReplyTo: replies, CorrelationId: sku, Body: fmt.Appendf(nil, `{"sku":%q}`, sku)})
	}
	return printed
}

// fullPayment has every property that a retry keeps, and a header of every type.
func fullPayment() amqp.Publishing {
	return amqp.Publishing{
		Type: "payment.made", MessageId: "till-41", CorrelationId: "checkout-7", ReplyTo: "receipts", AppId: "till", Priority: 3,
		ContentType: "application/json; charset=utf-8", ContentEncoding: "UTF-8", Timestamp: time.Now(),
		Body: []byte(`{"account":"Zürich","cents":9007199254740993,"channel":"web"}`),
		Headers: amqp.Table{
			"traceparent": traceparent, "byte": uint8(7), "signed": int8(-7), "short": int16(-300), "int": int32(70000), "long": int64(1 << 40),
			"float": float32(0.5), "double": 0.25, "flag": true, "nothing": nil, "empty": "", "bytes": []byte{0, 255},
			"when": time.Unix(1700000000, 0), "rate": amqp.Decimal{Scale: 2, Value: 1999},
			"list": []any{int32(1), "two"}, "table": amqp.Table{"depth": int32(1)},
		},
	}
}
