// Package loyalty rewards customers who pay.
package loyalty

import (
	"context"
	"log/slog"

	"go.uber.org/fx"

	orders "github.com/millrace/millrace/examples/shop/orders/events"
	"github.com/millrace/millrace/framework"
)

// Module subscribes to orders.
var Module = fx.Module("loyalty",
	fx.Provide(func(log *slog.Logger) *service { return &service{log} }),
	framework.Subscribe(orders.Topic, "loyalty", framework.On((*service).reward)),
)

type service struct{ log *slog.Logger }

func (s *service) reward(ctx context.Context, order orders.Paid) error {
	s.log.InfoContext(ctx, "one point", "order", order.OrderID)
	return nil
}
