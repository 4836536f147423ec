package fulfilment_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/millrace/millrace/examples/shop/fulfilment"
	stock "github.com/millrace/millrace/examples/shop/inventory/events"
	orders "github.com/millrace/millrace/examples/shop/orders/events"
	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/frameworktest"
)

func TestWhatIsAskedForInEachOrderOfEvents(t *testing.T) {
	const id, window = "o-1", fulfilment.DefaultPaymentWindow
	var (
		placed, paid       = orders.Placed{Items: []orders.Item{{SKU: "tea", Quantity: 1}}}, orders.Paid{}
		reserved, rejected = stock.Reserved{OrderID: id}, stock.Rejected{OrderID: id}
		unpaid             = orders.CancelRequested{OrderID: id, Reason: orders.Unpaid}
		outOfStock         = orders.CancelRequested{OrderID: id, Reason: orders.OutOfStock}
	)
	for name, story := range map[string]struct {
		// A step is an event, or a time that passes.
		steps []any
		want  []framework.Event
	}{
		"still time":      {[]any{placed, window - time.Second}, nil},
		"paid in time":    {[]any{placed, paid, window}, nil},
		"cancelled":       {[]any{placed, orders.Cancelled{}, window}, nil},
		"reserved first":  {[]any{reserved, placed, window}, []framework.Event{unpaid}},
		"rejected first":  {[]any{rejected, placed, window}, []framework.Event{outOfStock}},
		"rejected, later": {[]any{placed, window, paid, rejected}, []framework.Event{unpaid, outOfStock}},
	} {
		t.Run(name, func(t *testing.T) {
			app := frameworktest.Start(t, fulfilment.Module, fx.Supply(fulfilment.PaymentWindow(window)), frameworktest.Redeliver())
			for _, step := range story.steps {
				switch step := step.(type) {
				case time.Duration:
					app.Advance(step)
				case stock.Reserved, stock.Rejected:
					app.Publish(stock.Topic, step.(framework.Event))
				case framework.Event:
					app.PublishKeyed(orders.Topic, id, step)
				}
			}
			assert.Equal(t, story.want, app.Emitted(orders.Requests))
		})
	}
}
