package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite" // the driver that Millrace uses

	"github.com/millrace/millrace/internal/envelope"
)

func embeddedWorkload() workload {
	return workload{"embedded", "32 writers append to SQLite, two deduplicating handlers insert a row each", []side{
		{"millrace", 48_000, millraceLedger(stack{store: onSQLite}, 0, nil)},
		{"database/sql", 9_600, plainLedger},
	}}
}

// plainLedger is the ledger by hand, with one commit per append and per handled
// event. It has prepared statements and one writing connection, which is faster
// than several that wait for SQLite's lock.
func plainLedger(ctx context.Context, t *trial) error {
	path, err := t.sqliteFile()
	if err != nil {
		return err
	}
	source := path + "?_txlock=immediate&_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)" +
		"&_pragma=wal_autocheckpoint(4000)&_pragma=cache_size(-16384)"
	writer, errWriter := sql.Open("sqlite", source)
	reader, errReader := sql.Open("sqlite", source)
	if err := errors.Join(errWriter, errReader); err != nil {
		return err
	}
	t.cleanup(writer.Close)
	t.cleanup(reader.Close)
	writer.SetMaxOpenConns(1)
	_, err = writer.ExecContext(ctx, createBooked+`
		CREATE TABLE events (position INTEGER PRIMARY KEY, id TEXT, stream TEXT, version INTEGER, body BLOB, UNIQUE (stream, version));
		CREATE TABLE inbox (subscription TEXT, id TEXT, PRIMARY KEY (subscription, id)) WITHOUT ROWID;`)
	prepare := func(query string) *sql.Stmt {
		stmt, failed := writer.PrepareContext(ctx, query)
		err = errors.Join(err, failed)
		return stmt
	}
	add := prepare(`INSERT INTO events (id, stream, version, body) VALUES (?, ?, ?, ?)`)
	p := plainHandlers{writer, reader, prepare(`INSERT INTO inbox VALUES (?, ?) ON CONFLICT DO NOTHING`), prepare(insertBooked), newTally(t.events, 2)}
	if err != nil {
		return err
	}

	handlers, live := errgroup.WithContext(ctx)
	for _, name := range subscriptions() {
		handlers.Go(func() error { return p.follow(live, name, t.events) })
	}
	err = t.flow(live, writers, p.handled, func(_ context.Context, n int) error {
		s := newSale(n%streams, n)
		body, err := json.Marshal(s)
		if err == nil {
			_, err = add.Exec(envelope.NewID(), s.Order, n/streams+1, body)
		}
		return err
	})
	if err := errors.Join(err, handlers.Wait()); err != nil {
		return err
	}
	return t.awaitBooked(ctx, reader, 2)
}

type plainHandlers struct {
	writer, reader *sql.DB
	mark, book     *sql.Stmt
	handled        *tally
}

func (p plainHandlers) follow(ctx context.Context, subscription string, events int) error {
	position := 0
	return until(ctx, time.Millisecond, func() (bool, error) {
		rows, err := p.reader.QueryContext(ctx, `SELECT position, id, body FROM events WHERE position > ? ORDER BY position LIMIT 1000`, position)
		if err != nil {
			return false, err
		}
		defer rows.Close()
		var ids []string
		var sales []sale
		for rows.Next() {
			var id string
			var body []byte
			var s sale
			if err := errors.Join(rows.Scan(&position, &id, &body), json.Unmarshal(body, &s)); err != nil {
				return false, err
			}
			ids, sales = append(ids, id), append(sales, s)
		}
		err = rows.Err()
		for i := 0; i < len(ids) && err == nil; i++ {
			err = p.handle(subscription, ids[i], sales[i])
		}
		return position == events, err
	})
}

func (p plainHandlers) handle(subscription, id string, s sale) error {
	tx, err := p.writer.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	marked, err := tx.Stmt(p.mark).Exec(subscription, id) //nolint:sqlclosecheck // closes with the transaction
	if err != nil {
		return err
	}
	if fresh, err := marked.RowsAffected(); err != nil || fresh == 0 {
		return err
	}
	if _, err := tx.Stmt(p.book).Exec(subscription, s.Serial, s.Cents); err != nil { //nolint:sqlclosecheck // likewise
		return err
	}
	p.handled.count(s)
	return tx.Commit()
}
