package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/connect"
)

// demo runs the apps of one pattern in this process. In production each is a program of
// its own, whose main passes the same options to framework.Run.
type demo struct {
	url string
	// plugins are the store and the transport, which all the apps share.
	plugins fx.Option
	apps    []*framework.App
	out     *log.Logger
	reports chan struct{}
}

// show runs a pattern on a new store, and stops its apps.
func show(ctx context.Context, out io.Writer, url string, pattern func(context.Context, *demo) error) error {
	dir, err := os.MkdirTemp("", "patterns")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	warnings := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	d := &demo{
		url: url, out: log.New(out, "", 0), reports: make(chan struct{}, 64),
		plugins: fx.Options(connect.Store(filepath.Join(dir, "demo.db")), connect.Transport(url), framework.Logger(warnings)),
	}
	err = pattern(ctx, d)
	for _, app := range slices.Backward(d.apps) {
		err = errors.Join(err, app.Stop(ctx))
	}
	return err
}

// start runs an app until the pattern ends, and returns its publisher.
func (d *demo) start(ctx context.Context, name string, options ...fx.Option) (publisher *framework.Publisher, err error) {
	app, err := framework.New(name, d.plugins, fx.Options(options...), fx.Populate(&publisher))
	if err != nil {
		return nil, err
	}
	if err := app.Start(ctx); err != nil {
		return nil, err
	}
	d.apps = append(d.apps, app)
	return publisher, app.Ready(ctx)
}

// report prints what a handler has done.
func (d *demo) report(format string, args ...any) {
	d.out.Printf(format, args...)
	select {
	case d.reports <- struct{}{}:
	default: // more than any pattern waits for
	}
}

// await returns after n reports.
func (d *demo) await(ctx context.Context, n int) error {
	for i := range n {
		select {
		case <-d.reports:
		case <-ctx.Done():
			return fmt.Errorf("%d of %d messages were handled: %w", i, n, ctx.Err())
		}
	}
	return nil
}
