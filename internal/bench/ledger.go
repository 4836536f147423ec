package main

import (
	"context"
	"fmt"
	"testing/fstest"
	"time"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

// The ledger is the job of the workloads with a store: 32 writers append to 3,200
// streams in turn, and two transactional handlers each insert a row per event.
const (
	writers = 32
	streams = 100 * writers

	createBooked = `CREATE TABLE booked (subscription TEXT NOT NULL, serial BIGINT NOT NULL, cents BIGINT NOT NULL);`
	insertBooked = `INSERT INTO booked (subscription, serial, cents) VALUES ($1, $2, $3)`
)

func bookedTable() fx.Option {
	return framework.Migrations("bench", fstest.MapFS{"1_booked.sql": {Data: []byte("-- +goose Up\n" + createBooked)}}, ".")
}

// order is the aggregate that the writers append to.
type order struct{ Sales, Cents int }

func (o *order) Apply(event framework.Event) {
	if s, ok := event.(sale); ok {
		o.Sales, o.Cents = o.Sales+1, o.Cents+s.Cents
	}
}

// millraceLedger runs the ledger with default settings. Between the trial's events
// it appends one for every so many to streams whose handlers always return fail.
func millraceLedger(on stack, every int, fail error) func(context.Context, *trial) error {
	const sick = firstSerial // added to the numbers of those streams and sales
	return func(ctx context.Context, t *trial) error {
		base, err := on.build(ctx, t)
		if err != nil {
			return err
		}
		var repo *framework.Repository[order]
		var db *framework.DB
		topic, handled := salesTopic(), newTally(t.events, 2)
		options := []fx.Option{
			base, framework.Aggregate[order](topic, "order"), fx.Supply(handled), fx.Populate(&repo, &db),
			bookedTable(),
		}
		if t.pace != nil {
			options = append(options, framework.Use(t.pace.afterCommit))
		}
		for _, name := range subscriptions() {
			options = append(options, framework.Subscribe(topic, name, framework.OnTx(func(handled *tally, ctx context.Context, tx framework.Tx, s sale) error {
				if _, err := tx.ExecContext(ctx, insertBooked, name, s.Serial, s.Cents); err != nil {
					return err
				}
				if s.Serial >= firstSerial+sick {
					return fail
				}
				return handled.handle(ctx, s)
			})))
		}
		if _, err := t.start(ctx, options...); err != nil {
			return err
		}
		err = t.flow(ctx, writers, handled, func(ctx context.Context, n int) error {
			s := newSale(n%streams, n)
			err := repo.Append(ctx, s.Order, int64(n/streams), s)
			if every > 0 && err == nil && n%streams%every == 0 {
				s = newSale(sick+n%streams, sick+n)
				err = repo.Append(ctx, s.Order, int64(n/streams), s)
			}
			return err
		})
		if err != nil {
			return err
		}
		return t.awaitBooked(ctx, db, 2)
	}
}

// awaitBooked adds the time until the last handlers have committed, and checks their rows.
func (t *trial) awaitBooked(ctx context.Context, db framework.Tx, subs int) error {
	var rows, distinct int
	err := t.time(func() error {
		return until(ctx, time.Millisecond, func() (bool, error) {
			err := db.QueryRowContext(ctx, `SELECT count(*) FROM booked`).Scan(&rows)
			return rows >= subs*t.events, err
		})
	})
	if err == nil {
		err = db.QueryRowContext(ctx, `SELECT count(*) FROM (SELECT DISTINCT subscription, serial FROM booked) AS pairs`).Scan(&distinct)
	}
	if err == nil && (rows != subs*t.events || distinct != rows) {
		err = fmt.Errorf("%d events left %d rows, of which %d differ", t.events, rows, distinct)
	}
	return err
}
