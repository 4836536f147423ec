package framework_test

import (
	"context"
	"encoding/xml"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

func ExampleUseQueue() {
	received := make(chan Paid, 1)
	payments := framework.Fanout("payments", Paid{}).
		WithExchange(framework.Exchange{Name: "erp.payments", Existing: true})
	books := framework.Subscribe(payments, "books",
		framework.UseQueue(framework.Queue{Name: "erp-books", Classic: true}),
		sendTo(received),
	)

	var publisher *framework.Publisher
	var operator *framework.Operator
	defer startTemporary(books, fx.Populate(&publisher, &operator))()
	ctx := context.Background()
	orPanic(publisher.Publish(ctx, payments, Paid{Order: "A-1"}))
	status, err := operator.Status(ctx, "erp-books")
	orPanic(err)
	fmt.Println(status.Queue, "got", (<-received).Order)
	// Output: erp-books got A-1
}

func ExampleDefaultType() {
	var publisher *framework.Publisher
	received := make(chan Paid, 1)
	defer startTemporary(fx.Populate(&publisher),
		framework.Subscribe(orders, "books", framework.DefaultType(Paid{}), sendTo(received)))()

	// As another program might send it: a body, and nothing else.
	orPanic(publisher.PublishRaw(context.Background(), orders, framework.RawMessage{Body: []byte(`{"order":"A-1"}`)}))
	fmt.Println((<-received).Order)
	// Output: A-1
}

func ExampleKeyBy() {
	var publisher *framework.Publisher
	lines, received := framework.Fanout("lines"), make(chan string, 2)
	defer startTemporary(fx.Populate(&publisher), framework.Subscribe(lines, "print",
		framework.KeyBy(func(m framework.RawMessage) string { return m.Headers["till"] }),
		framework.Raw(func(msg *message.Message) error {
			delivery, _ := framework.DeliveryFrom(msg.Context())
			received <- delivery.Key + ": " + string(msg.Payload)
			return nil
		})))()

	till := map[string]string{"till": "till-3"}
	orPanic(publisher.PublishRaw(context.Background(), lines,
		framework.RawMessage{Headers: till, Body: []byte("opened")},
		framework.RawMessage{Headers: till, Body: []byte("closed")}))
	fmt.Println(<-received)
	fmt.Println(<-received)
	// Output:
	// till-3: opened
	// till-3: closed
}

// XML is a codec.
type XML struct{}

func (XML) ContentType() string { return "application/xml" }

func (XML) Marshal(event framework.Event) ([]byte, error) { return xml.Marshal(event) }

func (XML) Unmarshal(body []byte, into framework.Event) error { return xml.Unmarshal(body, into) }

func ExampleTopic_WithCodec() {
	prices := framework.Fanout("prices", PriceChanged{}).WithCodec(XML{})

	raw, err := prices.Encode(PriceChanged{SKU: "cup"})
	orPanic(err)
	fmt.Println(raw.ContentType, string(raw.Body))
	event, err := prices.Decode(raw)
	fmt.Printf("%+v %v\n", event, err)
	// Output:
	// application/xml <PriceChanged><SKU>cup</SKU></PriceChanged>
	// {SKU:cup} <nil>
}
