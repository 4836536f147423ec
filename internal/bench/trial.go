package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/testenv"
)

// lab holds the servers, which start when a trial first needs them.
type lab struct {
	broker   *testenv.Broker
	postgres *testenv.PostgresServer
	// lasting holds what the trials of one workload share, such as programs.
	lasting  *trial
	programs map[string]string
}

func (l *lab) close() (err error) {
	if l.broker != nil {
		err = l.broker.Close()
	}
	if l.postgres != nil {
		err = errors.Join(err, l.postgres.Close())
	}
	return err
}

// trial is one round of one side.
type trial struct {
	lab     *lab
	events  int
	smoke   bool
	elapsed time.Duration
	heap    uint64
	cpu     cpu
	pace    *pace
	// cost, if it has a unit, takes the place of the rate. Less is better.
	cost float64
	unit string
	// resident is the peak memory of the process that did the work, if that was another.
	resident uint64
	cleanups []func() error
}

func (t *trial) run(ctx context.Context, side func(context.Context, *trial) error) error {
	return errors.Join(side(ctx, t), t.end())
}

func (t *trial) end() (err error) {
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (t *trial) cleanup(fn func() error) { t.cleanups = append(t.cleanups, fn) }

// shrink scales a size that is part of a workload's name, but only in a smoke test.
func (t *trial) shrink(size int) int {
	if t.smoke {
		return max(size/1000, 1)
	}
	return size
}

// time measures the part of a trial that counts.
func (t *trial) time(job func() error) error {
	before, began := readCPU(), time.Now()
	err := job()
	t.elapsed += time.Since(began)
	t.cpu = t.cpu.plus(1, readCPU()).plus(-1, before)
	return err
}

// watchHeap samples the live heap until stop is called.
func (t *trial) watchHeap() (stop func()) {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for again.Sleep(ctx, 5*time.Millisecond, nil) {
			metrics.Read(sample)
			t.heap = max(t.heap, sample[0].Value.Uint64())
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

// tempDir returns a folder that lasts as long as the trial.
func (t *trial) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "millrace-bench-")
	t.cleanup(func() error { return os.RemoveAll(dir) })
	return dir, err
}

// sqliteFile returns the path for a new database.
func (t *trial) sqliteFile() (string, error) {
	dir, err := t.tempDir()
	return filepath.Join(dir, "bench.db"), err
}

// vhost returns the URL of an empty virtual host.
func (t *trial) vhost(ctx context.Context) (url string, err error) {
	if t.lab.broker == nil {
		if t.lab.broker, err = testenv.StartBroker(ctx); err != nil {
			return "", err
		}
	}
	if url, err = t.lab.broker.NewVHost(ctx); err == nil { // whose queues would load later trials
		t.cleanup(func() error { return t.lab.broker.DeleteVHost(context.Background(), url) })
	}
	return url, err
}

func (t *trial) dial(url string) (*amqp.Connection, error) {
	conn, err := amqp.Dial(url)
	if err == nil {
		t.cleanup(conn.Close)
	}
	return conn, err
}

func silent() fx.Option { return framework.Logger(slog.New(slog.DiscardHandler)) }

// start runs a Millrace app until the trial ends.
func (t *trial) start(ctx context.Context, options ...fx.Option) (*framework.App, error) {
	app, err := framework.New("bench", append(options, silent())...)
	if err != nil {
		return nil, err
	}
	t.cleanup(func() error { return app.Stop(context.Background()) })
	if err := app.Start(ctx); err != nil {
		return nil, err
	}
	return app, app.Ready(ctx)
}

// until polls a condition.
func until(ctx context.Context, every time.Duration, met func() (bool, error)) error {
	for {
		if ok, err := met(); ok || err != nil {
			return err
		}
		if !again.Sleep(ctx, every, nil) {
			return ctx.Err()
		}
	}
}
