// Command demo-amqp runs the shop as a process for each module, on a local RabbitMQ,
// PostgreSQL and Mailpit, with one dashboard for all. `make demo-amqp` runs it.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/millrace/millrace/examples/shop/internal/demo"
	"github.com/millrace/millrace/internal/testenv"
)

func main() {
	trickle := flag.Duration("for", time.Hour, "how long orders keep coming")
	flag.Parse()
	if err := run(*trickle); err != nil {
		fmt.Fprintln(os.Stderr, "demo-amqp:", err)
		os.Exit(1)
	}
}

func run(trickle time.Duration) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE) // or a closed output would end the program before it has cleaned up

	var s system
	err := show(ctx, &s, trickle)
	if ctx.Err() != nil { // Ctrl-C reaches the servers too, so whatever was under way fails
		err = nil
	}
	return errors.Join(err, s.close())
}

func show(ctx context.Context, s *system, trickle time.Duration) error {
	fmt.Println("Building the shop, and starting RabbitMQ, PostgreSQL and Mailpit.")
	if err := s.start(ctx); err != nil {
		return err
	}
	tour := demo.NewTour(post{s.mail, s.services["email"].operator})
	database, err := s.postgres.NewDatabase(ctx)
	if err != nil {
		return err
	}
	if err := s.join(ctx, "demo", database, tour.Module()); err != nil {
		return err
	}

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nDashboard\t%s\t\n", s.dashboard)
	fmt.Fprintf(table, "RabbitMQ\t%s\tuser %s, password %s\n", s.broker.ManagementURL(), testenv.BrokerUser, testenv.BrokerPassword)
	fmt.Fprintf(table, "\t\t%s\n", s.broker.URL())
	fmt.Fprintf(table, "Mailpit\t%s\t\n", s.mail.WebURL())
	for _, module := range modules() {
		fmt.Fprintf(table, "%s\t%s\t%s\n", module, s.services[module].url, s.services[module].database)
	}
	fmt.Fprintln(table)
	if err := table.Flush(); err != nil {
		return err
	}
	shop := demo.Shop{Orders: s.services["orders"].url, Inventory: s.services["inventory"].url, Dashboard: s.dashboard}
	return tour.Run(ctx, shop, trickle, os.Stdout)
}
