package main

import (
	"cmp"
	"path/filepath"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/examples/shop/fulfilment"
	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/connect"
	"github.com/millrace/millrace/plugins/email"
	"github.com/millrace/millrace/tracing"
	"github.com/millrace/millrace/tracing/dashboard"
)

type config struct {
	DatabaseURL    string `env:"DATABASE_URL"`
	AMQPURL        string `env:"AMQP_URL"`
	SMTPURL        string `env:"SMTP_URL"`
	Addr           string `env:"SHOP_ADDR" envDefault:"127.0.0.1:8080"`
	DashboardAddr  string `env:"DASHBOARD_ADDR"`
	DashboardToken string `env:"DASHBOARD_TOKEN"`
	// PaymentWindow is nil for the fulfilment module's default.
	PaymentWindow *time.Duration `env:"PAYMENT_WINDOW"`
}

// wire joins the listed modules to the plugins that cfg picks. The database and
// the mail go into dataDir unless cfg gives them another place.
func wire(cfg config, dataDir, list string) (fx.Option, error) {
	business, err := pickModules(list)
	if err != nil {
		return nil, err
	}
	return fx.Options(
		connect.Store(cmp.Or(cfg.DatabaseURL, filepath.Join(dataDir, "shop.db"))),
		connect.Transport(cfg.AMQPURL),
		email.Module(email.Config{URL: cfg.SMTPURL, Dir: dataDir, From: "Shop <shop@example.com>"}),
		tracing.Module(),
		dashboard.Module(dashboard.Config{Addr: cfg.DashboardAddr, Token: cfg.DashboardToken}),
		framework.HTTP(cfg.Addr),
		fx.Supply(fulfilment.PaymentWindow(*cmp.Or(cfg.PaymentWindow, new(fulfilment.DefaultPaymentWindow)))),
		business,
	), nil
}
