package operate

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/tracing/dashboard"
)

func dashboardCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the web console for one service or several",
		Long: `Serve the web console for one service or several.

The services send it their spans: set OTEL_EXPORTER_OTLP_ENDPOINT to its address.
DASHBOARD_TOKEN, if set, is asked for on every page. An address that is not loopback needs it.`,
		Example: `  millrace dashboard
  millrace dashboard --store orders=data/orders.db --store email=postgres://email@localhost/email`,
		Args: cobra.NoArgs,
	}
	var c connection
	var config dashboard.Config
	c.flags(command)
	command.Flags().StringVar(&config.Addr, "addr", "127.0.0.1:8081", "the address to listen on")
	command.Flags().StringArrayVar(&config.Hosts, "host", nil, "a host name under which the dashboard is reached; repeatable")
	stores := command.Flags().StringArray("store", nil, "a service's store, as NAME=FILE or NAME=postgres://...; repeatable")
	command.MarkFlagsMutuallyExclusive("store", "database", "no-store")
	command.RunE = func(*cobra.Command, []string) error {
		config.Token = os.Getenv("DASHBOARD_TOKEN")
		if len(*stores) > 0 || c.noStore {
			return serveDashboard(command, config, c, *stores)
		}
		return c.use(command, queues, func(s *session) error {
			return dashboard.Serve(command.Context(), config, logger(command), dashboard.Source{Name: "app", Operator: s.Operator})
		})
	}
	return command
}

func serveDashboard(command *cobra.Command, config dashboard.Config, c connection, stores []string) (err error) {
	ctx := command.Context()
	var sources []dashboard.Source
	for i, store := range stores {
		var name string
		name, c.database, _ = strings.Cut(store, "=")
		// The text may hold a password, so an error does not repeat it.
		if !regexp.MustCompile(`^[\w.-]+$`).MatchString(name) || c.database == "" ||
			slices.ContainsFunc(sources, func(s dashboard.Source) bool { return s.Name == name }) {
			return console.Usage.Errorf("--store number %d is not of the form NAME=LOCATION with a name of its own", i+1)
		}
		if c, err = c.resolve(command, stored); err != nil {
			return err
		}
		s, failed := c.open(ctx, stored)
		if failed != nil {
			return fmt.Errorf("store %s: %w", name, failed)
		}
		defer func() { err = errors.Join(err, s.close(ctx)) }()
		sources = append(sources, dashboard.Source{Name: name, Operator: s.Operator})
	}
	return dashboard.Serve(ctx, config, logger(command), sources...)
}

func logger(command *cobra.Command) *slog.Logger {
	if console.IsJSON(command) {
		return slog.New(slog.NewJSONHandler(command.ErrOrStderr(), nil))
	}
	return slog.New(slog.NewTextHandler(command.ErrOrStderr(), nil))
}
