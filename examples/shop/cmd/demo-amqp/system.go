package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/examples/shop/internal/demo"
	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/connect"
	"github.com/millrace/millrace/tracing/dashboard"
)

const shopPackage = "github.com/millrace/millrace/examples/shop"

func modules() []string { return []string{"orders", "inventory", "email", "sales", "fulfilment"} }

// system is all that the demo runs. The zero value is ready to start.
type system struct {
	dir       string
	broker    *testenv.Broker
	postgres  *testenv.PostgresServer
	mail      *testenv.MailServer
	dashboard string              // its URL
	services  map[string]*service // by module

	mu      sync.Mutex
	closers []func() error
}

// service is the process of one module.
type service struct {
	url, database string
	operator      *framework.Operator
}

func (s *system) onClose(closer func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = append(s.closers, closer)
}

// close ends what has started, the latest first, and deletes its files.
func (s *system) close() (err error) {
	for _, closer := range slices.Backward(s.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// start returns once every module is ready, so that none misses the first order.
func (s *system) start(ctx context.Context) (err error) {
	if s.dir, err = os.MkdirTemp("", "shop-demo-"); err != nil {
		return err
	}
	s.onClose(func() error { return os.RemoveAll(s.dir) })
	addr, err := testenv.FreeAddr()
	if err != nil {
		return err
	}
	s.dashboard, s.services = "http://"+addr, map[string]*service{}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	var sources []dashboard.Source
	for _, module := range modules() {
		if s.services[module], err = s.serve(ctx, module); err != nil {
			return fmt.Errorf("start %s: %w", module, err)
		}
		sources = append(sources, dashboard.Source{Name: module, Operator: s.services[module].operator})
	}
	return s.serveDashboard(ctx, addr, sources)
}

// prepare builds the shop while the servers start.
func (s *system) prepare(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", s.dir, shopPackage)
		// A build that is interrupted leaves its work folder.
		build.Env = append(os.Environ(), "GOTMPDIR="+s.dir)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build the shop: %w\n%s", err, output)
		}
		return nil
	})
	group.Go(func() (err error) {
		if s.broker, err = testenv.StartBroker(ctx, testenv.WithManagement()); err == nil {
			s.onClose(s.broker.Close)
		}
		return err
	})
	group.Go(func() (err error) {
		if s.postgres, err = testenv.StartPostgres(ctx); err == nil {
			s.onClose(s.postgres.Close)
		}
		return err
	})
	group.Go(func() (err error) {
		if s.mail, err = testenv.StartMailpit(ctx); err == nil {
			s.onClose(s.mail.Close)
		}
		return err
	})
	return group.Wait()
}

// serve starts a module with a database of its own, and waits until it is ready.
func (s *system) serve(ctx context.Context, module string) (*service, error) {
	addr, err := testenv.FreeAddr()
	if err != nil {
		return nil, err
	}
	started := &service{url: "http://" + addr}
	if started.database, err = s.postgres.NewDatabase(ctx); err != nil {
		return nil, err
	}
	process := &testenv.Process{
		Path: filepath.Join(s.dir, "shop"), Args: []string{"serve", "--modules", module},
		Dir: s.dir, LogFile: filepath.Join(s.dir, module+".log"),
		Env: []string{
			"DATABASE_URL=" + started.database, "AMQP_URL=" + s.broker.URL(), "SMTP_URL=" + s.mail.URL(),
			"SHOP_ADDR=" + addr, "DASHBOARD_ADDR=127.0.0.1:0", "DASHBOARD_TOKEN=", "PAYMENT_WINDOW=",
			"OTEL_SERVICE_NAME=" + module, "OTEL_TRACES_EXPORTER=otlp", "OTEL_BSP_SCHEDULE_DELAY=500",
			"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + s.dashboard + "/v1/traces", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf",
		},
	}
	if err := process.Start(); err != nil {
		return nil, err
	}
	s.onClose(process.Kill) // its data goes too, so there is nothing to finish
	if err := process.AwaitHTTP(ctx, started.url+"/readyz"); err != nil {
		return nil, err
	}
	return started, s.join(ctx, "dashboard", started.database, framework.Passive(), fx.Populate(&started.operator))
}

// join runs an app in this process, on the system's broker.
func (s *system) join(ctx context.Context, name, database string, options ...fx.Option) error {
	app, err := framework.New(name, fx.Options(options...),
		connect.Store(database), connect.Transport(s.broker.URL()), framework.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		return err
	}
	s.onClose(func() error {
		brief, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = app.Stop(brief) // after Ctrl-C its servers are already going
		return nil
	})
	return app.Start(ctx)
}

func (s *system) serveDashboard(ctx context.Context, addr string, sources []dashboard.Source) error {
	ctx, cancel := context.WithCancel(ctx)
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error {
		return dashboard.Serve(ctx, dashboard.Config{Addr: addr}, slog.New(slog.DiscardHandler), sources...)
	})
	s.onClose(func() error {
		cancel()
		return serving.Wait()
	})
	return demo.Poll(ctx, "the dashboard", func() (bool, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		return err == nil && conn.Close() == nil, nil
	})
}
