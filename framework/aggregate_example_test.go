package framework_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/sqlite"
)

// temporaryStore is an empty database with the embedded transport. Apps may share it.
func temporaryStore() (store fx.Option, remove func()) {
	dir, err := os.MkdirTemp("", "example-")
	orPanic(err)
	store = fx.Options(sqlite.Module(filepath.Join(dir, "app.db")), embedded.Module(), framework.Logger(slog.New(slog.DiscardHandler)))
	return store, func() { orPanic(os.RemoveAll(dir)) }
}

func startApp(options ...fx.Option) (stop func()) {
	app, err := framework.New("example", options...)
	orPanic(err)
	orPanic(app.Start(context.Background()))
	return func() { orPanic(app.Stop(context.Background())) }
}

// startTemporary starts an app on an empty database.
func startTemporary(options ...fx.Option) (stop func()) {
	store, remove := temporaryStore()
	stopApp := startApp(store, fx.Options(options...))
	return func() {
		stopApp()
		remove()
	}
}

func orPanic(err error) {
	if err != nil {
		panic(err)
	}
}

// ToppedUpV1 is how the event was first written.
type ToppedUpV1 struct {
	Euros int `json:"euros"`
}

func (ToppedUpV1) EventType() string { return "wallet.topped_up" }

type ToppedUp struct {
	Cents int `json:"cents"`
}

func (ToppedUp) EventType() string { return "wallet.topped_up" }
func (ToppedUp) EventVersion() int { return 2 }

var wallets = framework.Fanout("wallets", ToppedUp{},
	framework.Upcast(func(old ToppedUpV1) (ToppedUp, error) { return ToppedUp{Cents: 100 * old.Euros}, nil }))

type Wallet struct{ Cents int }

func (w *Wallet) Apply(event framework.Event) {
	if e, ok := event.(ToppedUp); ok {
		w.Cents += e.Cents
	}
}

func (w *Wallet) TopUp(cents int) ([]framework.Event, error) {
	if w.Cents+cents > 1000 {
		return nil, errors.New("a wallet holds at most 1000 cents")
	}
	return []framework.Event{ToppedUp{Cents: cents}}, nil
}

func ExampleAggregate() {
	module := framework.Aggregate[Wallet](wallets, "wallet") // provides *framework.Repository[Wallet]
	var repo *framework.Repository[Wallet]
	defer startTemporary(module, fx.Populate(&repo))()
	ctx := context.Background()

	orPanic(repo.Create(ctx, "w1", ToppedUp{Cents: 100}))
	err := repo.Update(ctx, "w1", func(w *Wallet) ([]framework.Event, error) { return w.TopUp(50) })
	orPanic(err)

	now, version, err := repo.Load(ctx, "w1")
	orPanic(err)
	first, err := repo.LoadVersion(ctx, "w1", 1)
	orPanic(err)
	fmt.Println(first.Cents, "cents at first, and", now.Cents, "at version", version)
	fmt.Println(errors.Is(repo.Append(ctx, "w1", 1, ToppedUp{Cents: 1}), framework.ErrConflict))
	// Output:
	// 100 cents at first, and 150 at version 2
	// true
}

func ExampleWithCommandID() {
	module := framework.Aggregate[Wallet](wallets, "wallet", framework.Snapshots(1, 100)) // version 1, every 100 events
	var repo *framework.Repository[Wallet]
	defer startTemporary(module, fx.Populate(&repo))()
	ctx := context.Background()
	orPanic(repo.Create(ctx, "w1", ToppedUp{Cents: 100}))

	for range 3 { // a client that never sees the reply
		ctx := framework.WithCommandID(ctx, "request-7") // such as a request's Idempotency-Key
		err := repo.Update(ctx, "w1", func(w *Wallet) ([]framework.Event, error) { return w.TopUp(50) })
		orPanic(err)
	}

	wallet, version, err := repo.Load(ctx, "w1")
	orPanic(err)
	fmt.Println(wallet.Cents, "cents at version", version)
	// Output: 150 cents at version 2
}

func ExampleUpcast() {
	var publisher *framework.Publisher
	var operator *framework.Operator
	received := make(chan ToppedUp, 1)
	defer startTemporary(fx.Populate(&publisher, &operator),
		framework.Subscribe(wallets, "print", framework.OnFunc(func(_ context.Context, e ToppedUp) error {
			received <- e
			return nil
		})))()
	ctx := context.Background()

	lastYears := framework.Fanout("wallets", ToppedUpV1{})
	orPanic(publisher.Publish(ctx, lastYears, ToppedUpV1{Euros: 3}))
	fmt.Printf("%+v\n", <-received)

	check, err := operator.CheckEvents(ctx, wallets)
	orPanic(err)
	fmt.Println(check.Checked, "checked,", check.Failed, "failed")
	// Output:
	// {Cents:300}
	// 1 checked, 0 failed
}

func ExampleProcess() {
	type reminders struct{ Sent int }
	type order = framework.Instance[reminders]

	paid := func(_ *framework.Publisher, _ context.Context, o *order, _ Paid) error {
		o.SetDeadline("shipping", time.Now().Add(10*time.Millisecond))
		return nil
	}
	shipped := func(_ *framework.Publisher, _ context.Context, o *order, _ Shipped) error {
		o.Finish()
		return nil
	}
	overdue := func(p *framework.Publisher, ctx context.Context, o *order) error {
		if o.State.Sent++; o.State.Sent < 2 {
			o.SetDeadline("shipping", time.Now().Add(10*time.Millisecond))
		}
		return p.Publish(ctx, reports, reported{Key: o.Key(), Line: fmt.Sprint("reminder ", o.State.Sent)})
	}

	var publisher *framework.Publisher
	received := make(chan reported, 2)
	defer startTemporary(fx.Populate(&publisher),
		framework.Process[reminders]("reminders",
			framework.Step(orders, paid),
			framework.Step(orders, shipped),
			framework.OnDeadline("shipping", overdue),
		),
		framework.Subscribe(reports, "print", framework.OnFunc(func(_ context.Context, r reported) error {
			received <- r
			return nil
		})))()

	orPanic(publisher.Publish(context.Background(), orders, Paid{Order: "A-1"}))
	fmt.Println(<-received)
	fmt.Println(<-received)
	// Output:
	// {A-1 reminder 1}
	// {A-1 reminder 2}
}
