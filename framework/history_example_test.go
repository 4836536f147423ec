package framework_test

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

func ExampleFromBeginning() {
	store, remove := temporaryStore()
	defer remove()
	var publisher *framework.Publisher
	stop := startApp(store, fx.Populate(&publisher))
	orPanic(publisher.Publish(context.Background(), orders, Paid{Order: "A-1"}))
	stop()

	// A year later, the app gets another module.
	received := make(chan Paid, 1)
	late := framework.Subscribe(orders, "late", framework.FromBeginning(), sendTo(received))
	defer startApp(store, late)()
	fmt.Println((<-received).Order)
	// Output: A-1
}

// Takings is a projection of the payments.
type Takings struct{}

func (*Takings) Reset(ctx context.Context, tx framework.Tx) error {
	_, err := tx.ExecContext(ctx, "DELETE FROM payments")
	return err
}

func (*Takings) Write(ctx context.Context, tx framework.Tx, batch []framework.Delivered[Paid]) error {
	for _, paid := range batch {
		if _, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES ($1)", paid.Event.Order); err != nil {
			return err
		}
	}
	return nil
}

func ExampleProjection() {
	module := fx.Module("takings", paymentsTable, fx.Supply(&Takings{}),
		framework.Subscribe(orders, "takings",
			framework.Projection((*Takings).Reset), // func(ctx, framework.Tx) error: empties its tables
			framework.OnBatch((*Takings).Write),    // func(ctx, framework.Tx, []framework.Delivered[Paid]) error
		),
	)
	var publisher *framework.Publisher
	var operator *framework.Operator
	var db *framework.DB
	defer startTemporary(module, fx.Populate(&publisher, &operator, &db))()
	ctx := context.Background()

	receipt, err := publisher.Receipt(ctx, func(ctx context.Context) error {
		return publisher.Publish(ctx, orders, Paid{Order: "A-1"}, Paid{Order: "A-2"})
	})
	orPanic(err)
	// In this service, or in another that the client has passed the receipt to:
	err = operator.Await(ctx, "orders.takings", receipt)
	orPanic(err)
	fmt.Println(countPayments(db), "payments")
	// Output: 2 payments
}

func ExampleOperator_Replay() {
	var publisher *framework.Publisher
	var operator *framework.Operator
	received := make(chan Paid, 2)
	defer startTemporary(fx.Populate(&publisher, &operator), framework.Subscribe(orders, "print", sendTo(received)))()
	ctx := context.Background()
	orPanic(publisher.Publish(ctx, orders, Paid{Order: "A-1"}))
	fmt.Println((<-received).Order)

	n, err := operator.Replay(ctx, "orders.print", time.Now().Add(-time.Hour), time.Now().Add(time.Hour))
	orPanic(err)
	fmt.Println(n, "replayed:", (<-received).Order)
	// Output:
	// A-1
	// 1 replayed: A-1
}
