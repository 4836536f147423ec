package framework_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

type Resize struct {
	Image string `json:"image"`
}

func (Resize) EventType() string { return "image.resize" }

func ExampleWorkQueue() {
	thumbnails := framework.WorkQueue("thumbnails", Resize{})
	store, remove := temporaryStore()
	defer remove()

	var publisher *framework.Publisher
	producer := framework.Produces(thumbnails)
	defer startApp(store, producer, fx.Populate(&publisher))()
	orPanic(publisher.Publish(context.Background(), thumbnails, Resize{Image: "cup.png"}))

	// The job has waited for its first worker.
	done := make(chan string, 1)
	resize := func(_ context.Context, job Resize) error {
		done <- job.Image
		return nil
	}
	worker := framework.Subscribe(thumbnails, "worker", framework.OnFunc(resize), framework.Concurrency(4))
	defer startApp(store, worker)()
	fmt.Println("resized", <-done)
	// Output: resized cup.png
}

type LogLine struct {
	Route string `json:"route"`
	Text  string `json:"text"`
}

func (LogLine) EventType() string    { return "log.line" }
func (l LogLine) RoutingKey() string { return l.Route }

func ExampleDirect() {
	received := make(chan LogLine, 2)
	logs := framework.Direct("logs", LogLine{})
	pager := framework.Subscribe(logs, "pager", framework.Bind("error", "fatal"), sendTo(received))

	var publisher *framework.Publisher
	defer startTemporary(pager, fx.Populate(&publisher))()
	orPanic(publisher.Publish(context.Background(), logs, LogLine{"info", "started"}, LogLine{"error", "disk full"}))
	fmt.Println((<-received).Text)
	// Output: disk full
}

func ExampleWildcard() {
	received := make(chan LogLine, 3)
	logs := framework.Wildcard("logs", LogLine{})
	pager := framework.Subscribe(logs, "pager", framework.Bind("*.error", "billing.#"), sendTo(received), framework.Concurrency(1))

	var publisher *framework.Publisher
	defer startTemporary(pager, fx.Populate(&publisher))()
	orPanic(publisher.Publish(context.Background(), logs,
		LogLine{Route: "shop.db.error"}, LogLine{Route: "shop.error"}, LogLine{Route: "billing.cards.info"}))
	fmt.Println((<-received).Route)
	fmt.Println((<-received).Route)
	// Unordered output:
	// shop.error
	// billing.cards.info
}

type PriceChanged struct {
	SKU string `json:"sku"`
}

func (PriceChanged) EventType() string { return "price.changed" }

func ExampleBroadcast() {
	dropped := make(chan PriceChanged, 2)
	prices := framework.Fanout("prices", PriceChanged{})
	cache := framework.Subscribe(prices, "cache", framework.Broadcast(), sendTo(dropped))

	store, remove := temporaryStore()
	defer remove()
	var publisher *framework.Publisher
	defer startApp(store, cache, fx.Populate(&publisher))()
	defer startApp(store, cache)() // a replica

	orPanic(publisher.Publish(context.Background(), prices, PriceChanged{SKU: "cup"}))
	fmt.Println("one replica drops", (<-dropped).SKU)
	fmt.Println("the other drops", (<-dropped).SKU)
	// Output:
	// one replica drops cup
	// the other drops cup
}

func ExamplePull() {
	thumbnails := framework.WorkQueue("thumbnails", Resize{})
	store, remove := temporaryStore()
	defer remove()
	ctx := context.Background()
	var publisher *framework.Publisher
	stop := startApp(store, framework.Produces(thumbnails), fx.Populate(&publisher))
	orPanic(publisher.Publish(ctx, thumbnails, Resize{"cup.png"}, Resize{"saucer.png"}, Resize{""}))
	stop()

	resize := func(_ context.Context, job Resize) error {
		if job.Image == "" {
			return framework.Permanent(errors.New("the job names no image"))
		}
		return nil
	}
	pulled, err := framework.Pull(ctx, "nightly", store, framework.Subscribe(thumbnails, "worker", framework.OnFunc(resize)))
	orPanic(err)
	fmt.Println(pulled.Handled, "handled,", pulled.Poisoned, "poisoned")
	// Output: 2 handled, 1 poisoned
}

func ExampleProcedure_Call() {
	type Article struct{ SKU string }
	type Price struct{ Cents int }
	priceOf := framework.NewProcedure[Article, Price]("pricing.price")

	pricing := framework.AnswerFunc(priceOf, func(_ context.Context, article Article) (Price, error) {
		if article.SKU != "cup" {
			return Price{}, fmt.Errorf("article %s: %w", article.SKU, framework.ErrNotFound)
		}
		return Price{Cents: 450}, nil
	})
	var publisher *framework.Publisher
	defer startTemporary(pricing, fx.Populate(&publisher))()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	price, err := priceOf.Call(ctx, publisher, Article{SKU: "cup"})
	fmt.Println(price.Cents, err)
	_, err = priceOf.Call(ctx, publisher, Article{SKU: "spoon"})
	fmt.Println(errors.Is(err, framework.ErrNotFound), err)
	// Output:
	// 450 <nil>
	// true call pricing.price: article spoon: not found
}
