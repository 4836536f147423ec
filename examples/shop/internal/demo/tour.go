// Package demo owns the tour of the shop's demos. It acts as a customer over HTTP, and
// reports what it reads back from the routes, two topics and the mail.
package demo

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"go.uber.org/fx"

	stock "github.com/millrace/millrace/examples/shop/inventory/events"
	orders "github.com/millrace/millrace/examples/shop/orders/events"
	"github.com/millrace/millrace/framework"
)

const (
	sku      = "teapot"
	customer = "customer@example.com"
)

// tourLimit ends a tour that waits for something that does not come.
const tourLimit = time.Minute

// Shop has the URLs of a running shop.
type Shop struct{ Orders, Inventory, Dashboard string }

// Tour runs once, on a shop that is empty.
type Tour struct {
	mail      mailbox
	answers   chan string // the inventory's events, in words
	requests  chan orders.CancelRequested
	over      chan struct{} // closed when the tour no longer reads those
	orders    client
	inventory client
	out       io.Writer
	units     int64 // the stock when last read
}

// NewTour returns a tour of a shop that sends its mail to post.
func NewTour(post Post) *Tour {
	return &Tour{
		mail:    mailbox{Post: post, seen: make(map[string]bool)},
		answers: make(chan string, 1), requests: make(chan orders.CancelRequested, 1), over: make(chan struct{}),
	}
}

// Module subscribes the tour to what inventory and fulfilment emit, as any module could.
func (t *Tour) Module() fx.Option {
	return fx.Module("demo",
		fx.Supply(t),
		framework.Subscribe(stock.Topic, "demo", framework.On((*Tour).reserved), framework.On((*Tour).rejected)),
		framework.Subscribe(orders.Requests, "demo", framework.On((*Tour).requested)),
	)
}

func (t *Tour) reserved(ctx context.Context, e stock.Reserved) error {
	return pass(ctx, t.over, t.answers, fmt.Sprintf("%s for %s", e.EventType(), e.OrderID))
}

func (t *Tour) rejected(ctx context.Context, e stock.Rejected) error {
	return pass(ctx, t.over, t.answers, fmt.Sprintf("%s for %s, short of %s", e.EventType(), e.OrderID, strings.Join(e.Short, ", ")))
}

func (t *Tour) requested(ctx context.Context, e orders.CancelRequested) error {
	return pass(ctx, t.over, t.requests, e)
}

func pass[T any](ctx context.Context, over <-chan struct{}, to chan<- T, value T) error {
	select {
	case <-over:
		return nil
	case to <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run writes a line to out for each thing that the modules do with the first orders.
// It then keeps others coming for a while, or until ctx ends.
func (t *Tour) Run(ctx context.Context, shop Shop, trickle time.Duration, out io.Writer) error {
	t.orders, t.inventory, t.out = client{shop.Orders}, client{shop.Inventory}, out
	touring, cancel := context.WithTimeout(ctx, tourLimit)
	defer cancel()
	err := t.narrate(touring)
	close(t.over)
	if err == nil {
		err = t.stageFailure(touring, shop.Dashboard)
	}
	if err == nil {
		err = t.trickle(ctx, time.Now().Add(trickle))
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// narrate ships one order, cancels one and asks too much in a third.
func (t *Tour) narrate(ctx context.Context) error {
	for _, step := range []func() error{
		func() error { return t.fill(ctx, 10) },
		func() error { return t.place(ctx, "A-1", 3) },
		func() error { return t.advance(ctx, "A-1", "pay") },
		func() error { return t.advance(ctx, "A-1", "ship") },
		func() error { return t.place(ctx, "A-2", 5) },
		func() error { return t.cancel(ctx, "A-2") },
		func() error { return t.place(ctx, "A-3", 50) },
		func() error { return t.awaitCancellation(ctx) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tour) fill(ctx context.Context, units int64) error {
	if err := t.inventory.call(ctx, http.MethodPut, "/stock/"+sku, article{units}, new(article)); err != nil {
		return err
	}
	return t.showStock(ctx, "stock set")
}

func (t *Tour) place(ctx context.Context, id string, quantity int64) error {
	o := order{ID: id, Email: customer, Items: []orders.Item{{SKU: sku, Quantity: quantity}}}
	var got order
	if err := t.orders.call(ctx, http.MethodPost, "/orders", o, &got); err != nil {
		return err
	}
	fmt.Fprintln(t.out)
	t.say("orders", "%s is %s: %d x %s", got.ID, got.Status, got.Items[0].Quantity, got.Items[0].SKU)
	select {
	case words := <-t.answers:
		return t.showStock(ctx, words)
	case <-ctx.Done():
		return fmt.Errorf("wait for the inventory's answer to %s: %w", id, context.Cause(ctx))
	}
}

// advance takes a step that the customer gets a mail about.
func (t *Tour) advance(ctx context.Context, id, step string) error {
	if err := t.step(ctx, id, step); err != nil {
		return err
	}
	header, err := t.mail.next(ctx)
	if err != nil {
		return err
	}
	t.say("email", "wrote %q to %s", header.Get("Subject"), header.Get("To"))
	return nil
}

func (t *Tour) cancel(ctx context.Context, id string) error {
	if err := t.step(ctx, id, "cancel"); err != nil {
		return err
	}
	var now article
	err := Poll(ctx, "the release of "+id, func() (bool, error) {
		err := t.inventory.call(ctx, http.MethodGet, "/stock/"+sku, nil, &now)
		return now.Available != t.units, err
	})
	if err != nil {
		return err
	}
	return t.showStock(ctx, fmt.Sprintf("released %d", now.Available-t.units))
}

// awaitCancellation follows a request of the fulfilment module to its effect.
func (t *Tour) awaitCancellation(ctx context.Context) error {
	var request orders.CancelRequested
	select {
	case request = <-t.requests:
	case <-ctx.Done():
		return fmt.Errorf("wait for the request to cancel: %w", context.Cause(ctx))
	}
	t.say("fulfilment", "asked to cancel %s: %s", request.OrderID, request.Reason)
	var got order
	err := Poll(ctx, "the cancellation of "+request.OrderID, func() (bool, error) {
		err := t.orders.call(ctx, http.MethodGet, "/orders/"+request.OrderID, nil, &got)
		return got.Status != "placed", err
	})
	if err == nil {
		t.say("orders", "%s is %s", got.ID, got.Status)
	}
	return err
}

func (t *Tour) step(ctx context.Context, id, step string) error {
	var got order
	if err := t.orders.call(ctx, http.MethodPost, "/orders/"+id+"/"+step, nil, &got); err != nil {
		return err
	}
	t.say("orders", "%s is %s", got.ID, got.Status)
	return nil
}

func (t *Tour) showStock(ctx context.Context, cause string) error {
	var got article
	if err := t.inventory.call(ctx, http.MethodGet, "/stock/"+sku, nil, &got); err != nil {
		return err
	}
	t.units = got.Available
	t.say("inventory", "%s; %d x %s available", cause, got.Available, sku)
	return nil
}

func (t *Tour) say(module, format string, args ...any) {
	fmt.Fprintf(t.out, "%-10s %s\n", module, fmt.Sprintf(format, args...))
}
