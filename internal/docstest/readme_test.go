package docstest_test

import (
	"context"
	"embed"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	orders "github.com/millrace/millrace/examples/shop/orders/events"
	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/frameworktest"
	"github.com/millrace/millrace/plugins/rabbitmq"
	"github.com/millrace/millrace/plugins/sqlite"
)

//go:embed migrations
var migrations embed.FS

type service struct{ points int }

func newService() *service { return &service{points: 10} }

var loyalty = fx.Module("loyalty",
	framework.Migrations("loyalty", migrations, "migrations"),
	fx.Provide(newService),
	framework.Subscribe(orders.Topic, "loyalty", framework.OnTx((*service).reward)),
)

func (s *service) reward(ctx context.Context, tx framework.Tx, paid orders.Paid) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO points (email, n) VALUES ($1, $2)`, paid.Email, s.points)
	return err
}

func Example() {
	url := os.Getenv("AMQP_URL")
	err := framework.Run("loyalty", sqlite.Module("loyalty.db"), rabbitmq.Module(url), loyalty)
	if err != nil {
		log.Fatal(err)
	}
}

func TestTheReadmesModuleRewardsAPaymentOnce(t *testing.T) {
	app := frameworktest.Start(t, loyalty, frameworktest.Redeliver())
	app.Publish(orders.Topic, orders.Paid{OrderID: "A-1", Email: "customer@example.com"})

	var points int
	require.NoError(t, app.DB().QueryRowContext(app.Context(), `SELECT sum(n) FROM points`).Scan(&points))
	require.Equal(t, 10, points)
}
