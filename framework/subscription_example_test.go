package framework_test

import (
	"context"
	"errors"
	"fmt"
	"testing/fstest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

// Postman is a service: fx makes it, and its methods are handlers.
type Postman struct{ sent chan string }

func NewPostman() *Postman { return &Postman{sent: make(chan string, 2)} }

func (p *Postman) Paid(_ context.Context, e Paid) error {
	p.sent <- e.Order + " is paid"
	return nil
}

func (p *Postman) Shipped(_ context.Context, e Shipped) error {
	p.sent <- e.Order + " is on its way"
	return nil
}

func ExampleSubscribe() {
	module := fx.Module("post",
		fx.Provide(NewPostman),
		framework.Subscribe(orders, "post",
			framework.On((*Postman).Paid),
			framework.On((*Postman).Shipped),
		),
	)
	var publisher *framework.Publisher
	var postman *Postman
	defer startTemporary(module, fx.Populate(&publisher, &postman))()

	// Both events have the order as their key, so they stay in order.
	orPanic(publisher.Publish(context.Background(), orders, Paid{Order: "A-1"}, Shipped{Order: "A-1"}))
	fmt.Println(<-postman.sent)
	fmt.Println(<-postman.sent)
	// Output:
	// A-1 is paid
	// A-1 is on its way
}

// paymentsTable stands for a module's embedded folder of migrations.
var paymentsTable = framework.Migrations("payments", fstest.MapFS{
	"001_payments.sql": {Data: []byte("-- +goose Up\nCREATE TABLE payments (order_id TEXT NOT NULL);")},
}, ".")

func countPayments(db *framework.DB) (n int) {
	orPanic(db.QueryRowContext(context.Background(), "SELECT count(*) FROM payments").Scan(&n))
	return n
}

func ExampleOnTx() {
	// The row, the new event and the mark that Paid is handled commit together.
	book := func(publisher *framework.Publisher, ctx context.Context, tx framework.Tx, paid Paid) error {
		if _, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES ($1)", paid.Order); err != nil {
			return err
		}
		return publisher.Publish(ctx, ledger, Booked{Order: paid.Order})
	}
	var publisher *framework.Publisher
	var db *framework.DB
	booked := make(chan Booked, 1)
	defer startTemporary(paymentsTable, fx.Populate(&publisher, &db),
		framework.Subscribe(orders, "books", framework.OnTx(book)),
		framework.Subscribe(ledger, "print", sendTo(booked)))()

	orPanic(publisher.Publish(context.Background(), orders, Paid{Order: "A-1"}))
	fmt.Println((<-booked).Order, "is booked")
	fmt.Println(countPayments(db), "row")
	// Output:
	// A-1 is booked
	// 1 row
}

// sendTo is a handler that passes its events to the example.
func sendTo[E framework.Event](received chan<- E) framework.SubscribeOption {
	return framework.OnFunc(func(_ context.Context, event E) error {
		received <- event
		return nil
	})
}

func ExampleDB_Transact() {
	var publisher *framework.Publisher
	var db *framework.DB
	received := make(chan Paid, 1)
	defer startTemporary(paymentsTable, fx.Populate(&publisher, &db), framework.Subscribe(orders, "print", sendTo(received)))()

	pay := func(paid Paid, verdict error) error {
		return db.Transact(context.Background(), func(ctx context.Context, tx framework.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES ($1)", paid.Order)
			return errors.Join(err, publisher.Publish(ctx, orders, paid), verdict)
		})
	}
	fmt.Println(pay(Paid{Order: "A-1", Note: "first card"}, errors.New("declined")))
	fmt.Println(pay(Paid{Order: "A-1", Note: "second card"}, nil))
	fmt.Println(countPayments(db), "row, and the event of the", (<-received).Note)
	// Output:
	// declined
	// <nil>
	// 1 row, and the event of the second card
}

func ExampleRetry() {
	var publisher *framework.Publisher
	succeeded := make(chan int, 1)
	defer startTemporary(fx.Populate(&publisher), framework.Subscribe(orders, "bank",
		framework.Retry(5, time.Millisecond, time.Second),
		framework.OnFunc(func(ctx context.Context, _ Paid) error {
			delivery, _ := framework.DeliveryFrom(ctx)
			if delivery.Attempt < 3 {
				return errors.New("the bank is busy")
			}
			succeeded <- delivery.Attempt
			return nil
		})))()

	orPanic(publisher.Publish(context.Background(), orders, Paid{Order: "A-1"}))
	fmt.Println("attempt", <-succeeded, "succeeded")
	// Output: attempt 3 succeeded
}

func ExampleWithHeader() {
	var publisher *framework.Publisher
	received := make(chan framework.Delivery, 1)
	defer startTemporary(fx.Populate(&publisher),
		framework.Subscribe(orders, "audit", framework.OnFunc(func(ctx context.Context, _ Paid) error {
			delivery, _ := framework.DeliveryFrom(ctx)
			received <- delivery
			return nil
		})))()

	ctx := framework.WithCorrelationID(framework.WithHeader(context.Background(), "tenant", "north"), "checkout-7")
	orPanic(publisher.Publish(ctx, orders, Paid{Order: "A-1"}))
	delivery := <-received
	fmt.Println(delivery.Type, delivery.Key, delivery.Headers["tenant"], delivery.CorrelationID)
	// Output: order.paid A-1 north checkout-7
}

type tenantKey struct{}

// withTenant is Watermill middleware that gives handlers a header as a value of their context.
func withTenant(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		tenant := msg.Metadata.Get("tenant")
		if tenant == "" {
			return nil, framework.Permanent(errors.New("the message has no tenant"))
		}
		msg.SetContext(context.WithValue(msg.Context(), tenantKey{}, tenant))
		return next(msg)
	}
}

func ExampleUse() {
	var publisher *framework.Publisher
	tenants := make(chan any, 1)
	defer startTemporary(fx.Populate(&publisher), framework.Use(withTenant),
		framework.Subscribe(orders, "audit", framework.OnFunc(func(ctx context.Context, _ Paid) error {
			tenants <- ctx.Value(tenantKey{})
			return nil
		})))()

	ctx := framework.WithHeader(context.Background(), "tenant", "north")
	orPanic(publisher.Publish(ctx, orders, Paid{Order: "A-1"}))
	fmt.Println(<-tenants)
	// Output: north
}

func ExampleOperator_Redrive() {
	// This example runs the subscription as a series of pulls, each of which ends by itself.
	mailboxFull := true
	store, remove := temporaryStore()
	defer remove()
	email := framework.Subscribe(orders, "email", framework.OnFunc(func(context.Context, Paid) error {
		if mailboxFull {
			return framework.Permanent(errors.New("mailbox full"))
		}
		return nil
	}))
	ctx := context.Background()
	pull := func() {
		pulled, err := framework.Pull(ctx, "email", store, email)
		orPanic(err)
		fmt.Printf("%+v\n", pulled)
	}
	var publisher *framework.Publisher
	var operator *framework.Operator
	defer startApp(store, fx.Populate(&publisher, &operator))()
	pull()

	orPanic(publisher.Publish(ctx, orders, Paid{Order: "A-1"}))
	pull()

	mailboxFull = false
	n, err := operator.Redrive(ctx, "orders.email", framework.Filter{Cause: "mailbox full"})
	orPanic(err)
	fmt.Println(n, "redriven")
	pull()
	// Output:
	// {Handled:0 Retried:0 Poisoned:0}
	// {Handled:0 Retried:0 Poisoned:1}
	// 1 redriven
	// {Handled:1 Retried:0 Poisoned:0}
}
