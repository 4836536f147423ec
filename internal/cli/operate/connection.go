package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/plugins/connect"
)

// need is what a command must reach.
type need int

const (
	// queues are reached through a store and its transport, or through a broker alone.
	queues need = iota
	// stored is queues for work that cannot do without the store.
	stored
	// logOnly is a store, whatever its transport is and whether or not that is up.
	logOnly
)

// connection says where a service's store and broker are. Either may be empty.
type connection struct {
	database, amqp string
	noStore        bool
}

// flags gives a command the connection's flags. The environment is read later, since
// the help would show a default with its password.
func (c *connection) flags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&c.database, "database", "", "the store: a SQLite file or a postgres:// URL (default: DATABASE_URL, or the one file in data/*.db)")
	flags.StringVar(&c.amqp, "amqp", "", "the RabbitMQ URL (default: AMQP_URL, or the embedded transport)")
	flags.BoolVar(&c.noStore, "no-store", false, "operate a service that has only a broker")
	command.MarkFlagsMutuallyExclusive("database", "no-store")
}

// resolve fills in what the flags leave out.
func (c connection) resolve(command *cobra.Command, needs need) (connection, error) {
	if !command.Flags().Changed("amqp") {
		c.amqp = os.Getenv("AMQP_URL")
	}
	if !c.noStore {
		c.database = cmp.Or(c.database, os.Getenv("DATABASE_URL"))
	}
	if c.database == "" && !c.noStore {
		files, _ := filepath.Glob(filepath.Join("data", "*.db")) // the pattern is valid
		if len(files) > 1 {
			return c, console.Usage.Errorf("there are several stores (%s); choose one with --database", strings.Join(files, ", "))
		}
		c.database = strings.Join(files, "")
	}
	switch {
	case c.database != "" && needs == logOnly:
		c.amqp = ""
	case c.database != "":
	case needs == stored || needs == logOnly:
		return c, console.Usage.Errorf("this needs the service's store: run it in the app's folder, or give --database or DATABASE_URL")
	case c.amqp == "":
		return c, console.Usage.Errorf("found neither a store nor a broker: run this in the folder of an app that has been started, " +
			"or give --database (DATABASE_URL) or --amqp (AMQP_URL)")
	}
	return c, nil
}

// session is an open connection.
type session struct {
	*framework.Operator
	connection
	app *framework.App
}

// errMismatch marks a store and a transport that do not belong together.
var errMismatch = errors.New("wrong transport")

// open reaches the servers, and creates nothing on them.
func (c connection) open(ctx context.Context, needs need) (_ *session, err error) {
	s := &session{connection: c}
	options := []fx.Option{
		framework.Passive(), framework.Logger(slog.New(slog.DiscardHandler)), connect.Transport(c.amqp),
		fx.Decorate(reachBroker), fx.Populate(&s.Operator),
	}
	if c.database != "" {
		if err := checkLocation(c.database); err != nil {
			return nil, err
		}
		options = append(options, connect.Store(c.database), fx.Decorate(reachStore))
	}
	if s.app, err = framework.New("millrace", options...); err != nil {
		// Only an address can be wrong, and the place in this file would help nobody.
		return nil, console.Usage.Errorf("%w", cmp.Or(errors.Unwrap(err), err))
	}
	if err := s.app.Start(ctx); err != nil {
		return nil, err
	}
	if needs == logOnly {
		return s, nil
	}
	if err = s.Verify(ctx); err == nil {
		return s, nil
	}
	if !errors.Is(err, framework.ErrUnavailable) {
		err = fmt.Errorf("%w: %w; give --amqp or AMQP_URL as the app has it, or --amqp= for none", errMismatch, err)
	}
	return nil, errors.Join(err, s.close(ctx))
}

func (s *session) close(ctx context.Context) error { return s.app.Stop(context.WithoutCancel(ctx)) }

// checkLocation keeps a mistyped path from becoming a database.
func checkLocation(location string) error {
	if connect.IsPostgres(location) {
		return nil
	}
	info, err := os.Stat(location)
	switch {
	case err != nil && strings.ContainsAny(location, "@="): // so it may hold a password
		return console.NotFound.Errorf("the store is neither a postgres:// URL nor a file that exists")
	case err != nil:
		return console.NotFound.Errorf("the store: %w", err)
	case info.Size() == 0:
		return fmt.Errorf("no Millrace app has used %s: it is empty", location)
	}
	return nil
}

// reachStore fails the start before the app would migrate the database or wait for it.
func reachStore(lifecycle fx.Lifecycle, store driver.Store) driver.Store {
	if sql, ok := store.(interface{ CheckFormat(context.Context) error }); ok {
		lifecycle.Append(fx.StartHook(func(ctx context.Context) error {
			if err := sql.CheckFormat(ctx); err != nil {
				return fmt.Errorf("the store: %w", err)
			}
			return nil
		}))
	}
	return store
}

// reachBroker fails the start before the app would wait for the broker.
func reachBroker(lifecycle fx.Lifecycle, transport driver.Transport) driver.Transport {
	if broker, ok := transport.(driver.Broker); ok {
		lifecycle.Append(fx.StartHook(broker.Ping))
	}
	return transport
}

// use calls work with a session that lasts as long.
func (c connection) use(command *cobra.Command, needs need, work func(*session) error) error {
	c, err := c.resolve(command, needs)
	if err != nil {
		return err
	}
	s, err := c.open(command.Context(), needs)
	if err != nil {
		return err
	}
	return errors.Join(work(s), s.close(command.Context()))
}

// connected gives a command the connection's flags, and makes it call run with a session.
// If its first argument is a queue or a topic, the shell can complete that.
func connected(command *cobra.Command, needs need, run func(s *session, args []string) error) *cobra.Command {
	c := &connection{}
	c.flags(command)
	command.ValidArgsFunction = c.complete
	command.RunE = func(_ *cobra.Command, args []string) error {
		return c.use(command, needs, func(s *session) error { return run(s, args) })
	}
	return command
}
