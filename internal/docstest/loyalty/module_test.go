package loyalty_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	orders "github.com/millrace/millrace/examples/shop/orders/events"
	"github.com/millrace/millrace/framework/frameworktest"
	"github.com/millrace/millrace/internal/docstest/loyalty"
)

// The module is the one that docs/shop.md has its reader write.
func TestAPaymentIsRewarded(t *testing.T) {
	app := frameworktest.Start(t, loyalty.Module)
	app.Publish(orders.Topic, orders.Paid{OrderID: "A-1"}, orders.Shipped{OrderID: "A-1"})
	require.Len(t, app.Handled(), 1)
	require.Equal(t, "order.paid", app.Handled()[0].Type)
}
