package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/connect"
)

// envDrain makes this program the process that drains a backlog, of so many events.
const envDrain = "MILLRACE_BENCH_DRAIN"

func drainWorkload(name string, on stack) workload {
	return workload{"drain-" + name, "a process of its own starts, and works off a backlog in which each event has its own key", []side{
		{"1,000,000 events", 1_000_000, drain(on)},
		{"100,000 events", 100_000, drain(on)},
	}}
}

func drain(on stack) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		database, broker, err := on.locate(ctx, t)
		if err != nil {
			return err
		}
		run := func(events int) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			child := exec.CommandContext(ctx, self)
			child.Env = append(os.Environ(), fmt.Sprint(envDrain, "=", events), "DATABASE_URL="+database, "AMQP_URL="+broker)
			output, err := child.CombinedOutput()
			if err == nil {
				_, err = fmt.Sscan(string(output), &t.resident)
			}
			if err != nil {
				return fmt.Errorf("%w: %s", err, output)
			}
			return nil
		}
		if err := run(0); err != nil { // which makes the subscription exist
			return err
		}
		var operator *framework.Operator
		var publisher *framework.Publisher
		producer, topic := &trial{lab: t.lab}, keyedTopic()
		if _, err = producer.start(ctx, connect.Store(database), connect.Transport(broker), fx.Populate(&operator, &publisher)); err == nil {
			err = spread(ctx, writers, (t.events+99)/100, func(ctx context.Context, call int) error {
				var events []framework.Event
				for n := 100 * call; n < min(100*call+100, t.events); n++ {
					events = append(events, keyedSale{newSale(n, n)})
				}
				return publisher.Publish(ctx, topic, events...)
			})
		}
		if err == nil {
			err = awaitRelay(ctx, operator)
		}
		if err := errors.Join(err, producer.end()); err != nil {
			return err
		}
		return t.time(func() error { return run(t.events) })
	}
}

func awaitRelay(ctx context.Context, operator *framework.Operator) error {
	return until(ctx, 100*time.Millisecond, func() (bool, error) {
		relay, err := operator.Relay(ctx)
		return relay.Backlog == 0, err
	})
}

// drainIfAsked does not return if this is the process that drains. That prints its peak memory.
func drainIfAsked() {
	events, err := strconv.Atoi(os.Getenv(envDrain))
	if err != nil {
		return
	}
	ctx, t, handled := context.Background(), &trial{}, newTally(events, 1)
	_, err = t.start(ctx, connect.FromEnv(""), bookedTable(), framework.Subscribe(keyedTopic(), "stock",
		framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, s keyedSale) error {
			_, err := tx.ExecContext(ctx, insertBooked, "stock", s.Serial, s.Cents)
			handled.count(s.sale)
			return err
		})))
	if err == nil && events > 0 {
		err = handled.wait(ctx)
	}
	if err := errors.Join(err, t.end()); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	fmt.Println(peakResident())
	os.Exit(0)
}
