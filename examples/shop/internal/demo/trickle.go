package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	orders "github.com/millrace/millrace/examples/shop/orders/events"
)

// unlucky is the order whose first mail fails until someone redrives it.
const unlucky = "A-4"

// stageFailure places an order whose mail is refused, and says where to mend it.
func (t *Tour) stageFailure(ctx context.Context, dashboard string) error {
	err := t.mail.RefuseOne(ctx, func() error { return t.play(ctx, unlucky, orders.Item{SKU: sku, Quantity: 1}, "pay", "ship") })
	if err != nil {
		return err
	}
	fmt.Fprintf(t.out, "\nThe dashboard is at %s\n\n", dashboard)
	fmt.Fprintf(t.out, "Orders keep coming. The \"paid\" mail of order %s has been refused, and its \"shipped\" mail\n", unlucky)
	fmt.Fprintf(t.out, "waits behind it. Mend it at %s/poison\n\nCtrl-C ends the demo.\n", dashboard)
	return nil
}

// trickle keeps orders coming until a time.
func (t *Tour) trickle(ctx context.Context, until time.Time) error {
	articles := []string{sku, "mug", "tea towel", "kettle"}
	for _, name := range articles {
		if err := t.inventory.call(ctx, http.MethodPut, "/stock/"+url.PathEscape(name), article{1_000_000}, new(article)); err != nil {
			return err
		}
	}
	for n := 5; time.Now().Before(until); n++ {
		select {
		case <-time.After(rand.N(800 * time.Millisecond)):
		case <-ctx.Done():
			return nil
		}
		steps := []string{"pay", "ship"}
		if n%7 == 0 {
			steps = []string{"cancel"}
		}
		item := orders.Item{SKU: articles[rand.N(len(articles))], Quantity: 1 + rand.Int64N(4)}
		if err := t.play(ctx, fmt.Sprint("A-", n), item, steps...); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tour) play(ctx context.Context, id string, item orders.Item, steps ...string) error {
	err := t.orders.call(ctx, http.MethodPost, "/orders", order{ID: id, Email: customer, Items: []orders.Item{item}}, new(order))
	for i := 0; i < len(steps) && err == nil; i++ {
		err = t.orders.call(ctx, http.MethodPost, "/orders/"+id+"/"+steps[i], nil, new(order))
	}
	return err
}
