package framework

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.uber.org/fx"
)

// stopMargin is what a stop may take beyond the longest handler timeout.
const stopMargin = 15 * time.Second

// Run wires an app as [New] does, and runs it until SIGINT, SIGTERM or a call to
// fx.Shutdowner. Running handlers then get their whole timeout to finish; a second
// signal cancels them. Run returns nil after a clean stop.
//
// When the millrace command runs the program to learn its topology, Run wires the app,
// answers and returns, without starting it.
func Run(name string, options ...fx.Option) error {
	app, err := newApp(caller(), name, options)
	if err != nil {
		return err
	}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)

	signalled, err := untilSignal(context.Background(), signals, app.Start)
	if err != nil {
		if signalled || errors.Is(err, errDescribed) {
			return nil
		}
		return err
	}
	if !signalled {
		err = app.wait(signals)
	}

	app.engine.log.Info("stopping", "app", name)
	ctx, cancel := context.WithTimeout(context.Background(), app.engine.stopBudget())
	defer cancel()
	_, stopErr := untilSignal(ctx, signals, app.Stop)
	return errors.Join(err, stopErr)
}

func (e *engine) stopBudget() (longest time.Duration) {
	for _, c := range e.consumers {
		longest = max(longest, c.Timeout)
	}
	if len(e.procedures) > 0 {
		longest = max(longest, callTimeout)
	}
	return longest + stopMargin
}

// wait returns when the app should stop, with the reason if that is a failure.
func (a *App) wait(signals chan os.Signal) error {
	select {
	case <-signals:
	case <-a.failed:
		return *a.failure.Load()
	case request := <-a.fx.Wait():
		// fx sees real signals too, and our copy must not pass for a second one.
		// Stop returns once a signal that is being handed out has reached everyone.
		signal.Stop(signals)
		select {
		case <-signals:
		default:
		}
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		if request.ExitCode != 0 {
			return fmt.Errorf("shut down with exit code %d", request.ExitCode)
		}
	}
	return nil
}

// untilSignal runs step with a context that a signal cancels.
func untilSignal(ctx context.Context, signals <-chan os.Signal, step func(context.Context) error) (signalled bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- step(ctx) }()
	select {
	case err := <-done:
		return false, err
	case <-signals:
		cancel()
		return true, <-done
	}
}
