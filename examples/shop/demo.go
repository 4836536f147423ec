package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/fx"

	"github.com/millrace/millrace/examples/shop/internal/demo"
	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/tracing/dashboard"
)

func demoCommand() *cobra.Command {
	var trickle time.Duration
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run a temporary shop with its dashboard, and keep orders coming",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return runDemo(command.Context(), trickle) },
	}
	command.Flags().DurationVar(&trickle, "for", time.Hour, "how long orders keep coming")
	return command
}

func runDemo(ctx context.Context, trickle time.Duration) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := os.MkdirTemp("", "shop-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	shop, err := wire(config{Addr: "127.0.0.1:0", DashboardAddr: cmp.Or(os.Getenv("DASHBOARD_ADDR"), "127.0.0.1:0")}, dir, allModules())
	if err != nil {
		return err
	}
	folder := &demo.Folder{Dir: dir}
	tour := demo.NewTour(folder)
	quiet := slog.New(slog.DiscardHandler) // the tour and the dashboard tell the story
	var console *dashboard.Dashboard
	app, err := framework.New("shop", shop, tour.Module(), folder.Module(), framework.Logger(quiet), fx.Populate(&console))
	if err != nil {
		return err
	}
	if err := app.Start(ctx); err != nil {
		return err
	}
	address := "http://" + app.Addr()
	fmt.Printf("A temporary shop runs at %s, on SQLite and the embedded transport.\n\n", address)
	err = tour.Run(ctx, demo.Shop{Orders: address, Inventory: address, Dashboard: console.URL()}, trickle, os.Stdout)
	return errors.Join(err, app.Stop(context.WithoutCancel(ctx)))
}
