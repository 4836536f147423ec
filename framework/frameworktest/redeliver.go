package frameworktest

import (
	"context"
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/consumer"
	"github.com/millrace/millrace/internal/handling"
	"github.com/millrace/millrace/internal/rig"
)

// Redeliver is an option of [Start] that gives each event to its handler twice, as a
// crash just before the mark in the inbox does. A transactional handler's first run is
// rolled back, so only what it does outside the database happens twice. A test that
// passes with and without the option shows that its handlers are idempotent.
func Redeliver() fx.Option {
	return fx.Invoke(func(r *rig.Rig, store driver.Store) {
		r.Wrap = func(handler *consumer.Handler) *consumer.Handler { return twice(store, *handler) }
	})
}

var errCrash = errors.New("the process is taken to have died before the commit")

func twice(store driver.Store, handler consumer.Handler) *consumer.Handler {
	wrapped := handler
	// Each run has its own copy, which it may change.
	if handler.Decode != nil {
		wrapped.Decode = func(attempt *handling.Attempt, body []byte) (any, error) {
			first, err := handler.Decode(attempt, body)
			second, _ := handler.Decode(attempt, body)
			return [2]any{first, second}, err
		}
	}
	wrapped.Run = func(ctx context.Context, tx driver.Tx, inputs []any) error {
		first, second := split(inputs)
		var err error
		if !handler.Transactional {
			err = handler.Run(ctx, nil, first)
		} else if err = store.Transact(ctx, func(ctx context.Context, tx driver.Tx) error {
			if err := handler.Run(ctx, tx, first); err != nil {
				return err
			}
			return errCrash
		}); errors.Is(err, errCrash) {
			err = nil
		}
		if err != nil {
			return err
		}
		if err := handler.Run(ctx, tx, second); err != nil {
			return fmt.Errorf("on redelivery: %w", err)
		}
		return nil
	}
	return &wrapped
}

func split(inputs []any) (first, second []any) {
	for _, input := range inputs {
		if msg, raw := input.(*message.Message); raw {
			input = [2]any{msg.CopyWithContext(), msg}
		}
		first, second = append(first, input.([2]any)[0]), append(second, input.([2]any)[1])
	}
	return first, second
}
