package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing/fstest"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/rabbitmq"
)

const projectionQueue = "sales.takings"

func historyWorkloads(on store) []workload {
	name := "-" + string(on)
	batched, singly := framework.OnBatch((*takings).addAll), framework.OnTx((*takings).add)
	return []workload{
		{"rebuild" + name, "rebuild a projection that sums the events", []side{
			{"300,000 events, OnBatch", 300_000, rebuild(on, batched)},
			{"bare scan", 300_000, bareScan(on)},
			{"30,000 events, OnBatch", 30_000, rebuild(on, batched)},
			{"30,000 events, OnTx", 30_000, rebuild(on, singly)},
		}},
		{"catchup" + name, "a service with its own store gets events over RabbitMQ, and runs a statement for each", []side{
			{"100,000 from history", 100_000, overBroker(on, singly, true)},
			{"20,000 from its queue", 20_000, overBroker(on, singly, false)},
			{"10,000 from history", 10_000, overBroker(on, singly, true)},
		}},
	}
}

// takings is a projection. Its table has a row for each call, which the sum must match.
type takings struct{}

func (*takings) add(ctx context.Context, tx framework.Tx, s sale) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO takings VALUES (1, $1)`, s.Serial)
	return err
}

func (*takings) addAll(ctx context.Context, tx framework.Tx, batch []framework.Delivered[sale]) error {
	serials := 0
	for _, d := range batch {
		serials += d.Event.Serial
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO takings VALUES ($1, $2)`, len(batch), serials)
	return err
}

func (*takings) reset(ctx context.Context, tx framework.Tx) error {
	_, err := tx.ExecContext(ctx, `DELETE FROM takings`)
	return err
}

// projected is an app with the projection.
type projected struct {
	app      *framework.App
	db       *framework.DB
	operator *framework.Operator
}

func (t *trial) project(ctx context.Context, base fx.Option, options ...framework.SubscribeOption) (p projected, err error) {
	p.app, err = t.start(ctx, base, fx.Supply(&takings{}), fx.Populate(&p.db, &p.operator), framework.Subscribe(salesTopic(), "takings", options...),
		framework.Migrations("takings", fstest.MapFS{"1_takings.sql": {Data: []byte("-- +goose Up\nCREATE TABLE takings (sales BIGINT, serials BIGINT);")}}, "."))
	return p, err
}

// await waits until the projection has n events, and checks that they are the right ones.
func (p projected) await(ctx context.Context, n int) error {
	var count, serials int
	err := until(ctx, 20*time.Millisecond, func() (bool, error) {
		status, err := p.operator.Status(ctx, projectionQueue)
		if err != nil || status.CatchingUp || status.Backlog > 0 {
			return false, err
		}
		err = p.db.QueryRowContext(ctx, `SELECT coalesce(sum(sales), 0), coalesce(sum(serials), 0) FROM takings`).Scan(&count, &serials)
		return count >= n, err
	})
	return errors.Join(err, checkSum(n, count, serials))
}

func checkSum(n, count, serials int) error {
	if count != n || serials != n*firstSerial+n*(n-1)/2 {
		return fmt.Errorf("counted %d of %d events, with checksum %d", count, n, serials)
	}
	return nil
}

// filled returns the options of an embedded app whose log has the trial's events.
func (t *trial) filled(ctx context.Context, on store) (fx.Option, error) {
	base, err := stack{store: on}.build(ctx, t)
	if err != nil {
		return nil, err
	}
	repo, err := t.orders(ctx, base)
	if err != nil {
		return nil, err
	}
	return base, fill(ctx, repo, t.events)
}

func rebuild(on store, handler framework.SubscribeOption) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		base, err := t.filled(ctx, on)
		if err != nil {
			return err
		}
		p, err := t.project(ctx, base, handler, framework.Projection((*takings).reset))
		if err == nil {
			err = p.await(ctx, t.events)
		}
		if err != nil {
			return err
		}
		defer t.watchHeap()()
		return t.time(func() error { return errors.Join(p.operator.Rebuild(ctx, projectionQueue), p.await(ctx, t.events)) })
	}
}

// bareScan reads only the bodies of the same log, in order, and decodes them.
func bareScan(on store) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		base, err := t.filled(ctx, on)
		var db *framework.DB
		if err == nil {
			_, err = t.start(ctx, base, fx.Populate(&db))
		}
		if err != nil {
			return err
		}
		return t.time(func() error {
			rows, err := db.Pool().Query(`SELECT body FROM millrace_events ORDER BY position`)
			if err != nil {
				return err
			}
			defer rows.Close()
			count, serials := 0, 0
			for ; err == nil && rows.Next(); count++ {
				var body []byte
				var s sale
				err = errors.Join(rows.Scan(&body), json.Unmarshal(body, &s))
				serials += s.Serial
			}
			return errors.Join(err, rows.Err(), checkSum(t.events, count, serials))
		})
	}
}

// overBroker times a service from its start until it has every event: as history, or
// as a backlog that already waits in its queue, which is live delivery at its fastest.
func overBroker(on store, handler framework.SubscribeOption, history bool) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		url, errBroker := t.vhost(ctx)
		ownerStore, errOwner := on.open(ctx, t)
		ownStore, errOwn := on.open(ctx, t)
		if err := errors.Join(errBroker, errOwner, errOwn); err != nil {
			return err
		}
		base := fx.Options(ownStore, rabbitmq.Module(url))
		if !history {
			p, err := t.project(ctx, base, handler)
			if err != nil {
				return err
			}
			if err := p.app.Stop(ctx); err != nil {
				return err
			}
		}
		var owner *framework.Operator
		repo, err := t.orders(ctx, fx.Options(ownerStore, rabbitmq.Module(url), fx.Populate(&owner)))
		if err == nil {
			err = fill(ctx, repo, t.events)
		}
		if err == nil {
			err = awaitRelay(ctx, owner)
		}
		if err != nil {
			return err
		}

		defer t.watchHeap()()
		return t.time(func() error {
			p, err := t.project(ctx, base, handler, framework.FromBeginning())
			if err != nil {
				return err
			}
			return p.await(ctx, t.events)
		})
	}
}
