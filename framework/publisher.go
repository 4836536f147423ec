package framework

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/millrace/millrace/framework/driver"
)

// Publisher sends plain events: those that belong to no aggregate.
type Publisher struct{ engine *engine }

// Publish accepts events for a topic. A nil error means that they are durable.
//
// With a store they are logged, all or none, and sent from there, so the broker
// may be down. If ctx comes from a transactional handler or [DB.Transact], they
// commit with that transaction.
//
// Without a store they go straight to the broker. The error wraps [ErrUnroutable]
// if no subscription exists.
//
// After an error of the context or [ErrUnavailable], the events may have been
// accepted all the same.
func (p *Publisher) Publish(ctx context.Context, topic *Topic, events ...Event) error {
	return p.publish(ctx, nil, topic, func() ([]driver.Message, error) { return topic.encode(events) })
}

// PublishTx logs events inside tx, which may be any transaction on the store's
// database, such as a *sql.Tx. They are sent only if it commits.
func (p *Publisher) PublishTx(ctx context.Context, tx Tx, topic *Topic, events ...Event) error {
	switch tx.(type) {
	case *DB:
		return p.Publish(ctx, topic, events...)
	case *sql.DB, *sql.Conn: // on which each event would commit by itself
		tx = nil
	}
	if tx == nil || p.engine.store == nil {
		return errors.New("PublishTx needs a transaction on the app's store")
	}
	return p.publish(ctx, tx, topic, func() ([]driver.Message, error) { return topic.encode(events) })
}

func (p *Publisher) publish(ctx context.Context, tx Tx, topic *Topic, encode func() ([]driver.Message, error)) error {
	if err := topic.check(); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	messages, err := encode()
	if err == nil {
		err = p.engine.introduce(ctx, topic)
	}
	if err == nil {
		err = p.engine.send(ctx, tx, driver.Append{Messages: messages})
	}
	if err != nil {
		return fmt.Errorf("publish to %s: %w", topic.name, err)
	}
	return nil
}

// send logs new messages, or without a store gives them to the broker.
func (e *engine) send(ctx context.Context, tx Tx, batch driver.Append) error {
	return e.emit(ctx, batch.Messages, func(ctx context.Context) error {
		if e.store != nil {
			err := e.store.Append(ctx, tx, batch)
			if err == nil {
				noteForReceipt(ctx, batch.Messages)
			}
			return err
		}
		unroutable, err := e.broker.Publish(ctx, batch.Messages...)
		if err == nil && unroutable > 0 {
			return ErrUnroutable
		}
		return err
	})
}

// emit is the one way in for new messages. It gives them their time, headers and trace
// context, in place, and calls keep if they are within the limits.
func (e *engine) emit(ctx context.Context, messages []driver.Message, keep func(context.Context) error) error {
	if len(messages) == 0 {
		return nil
	}
	if err := e.mayEmit(ctx); err != nil {
		return err
	}
	if err := addHeaders(ctx, messages); err != nil {
		return err
	}
	now := e.rig.Clock.Now().UTC().Truncate(time.Microsecond)
	for i := range messages {
		messages[i].Time = now
	}
	return e.telemetry.Send(ctx, messages, func(ctx context.Context) error {
		for _, m := range messages {
			if err := m.CheckLimits(); err != nil {
				return fmt.Errorf("%s is %w", m.Type, err)
			}
			if !isText(m.Key) {
				return fmt.Errorf("the key %q is not UTF-8 text", m.Key)
			}
		}
		return keep(ctx)
	})
}
