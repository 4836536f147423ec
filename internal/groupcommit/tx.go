package groupcommit

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/wake"
)

// Tx is one job's view of the shared transaction. It is of no use once the job
// has ended, and what the job left open is closed then.
type Tx struct {
	conn  *connection
	ended atomic.Bool

	mu   sync.Mutex
	open []func() error
	// spoiled is a failure that may have left part of a write in the innermost savepoint.
	spoiled error
}

var _ driver.Tx = (*Tx)(nil)

// ExecContext runs a statement.
func (tx *Tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended.Load() {
		return nil, sql.ErrTxDone
	}
	if s := tx.conn.prepared(query, tx); s != nil {
		return s.ExecContext(ctx, args...)
	}
	return tx.conn.ExecContext(ctx, query, args...)
}

// PrepareContext prepares a statement that lasts as long as the job.
func (tx *Tx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended.Load() {
		return nil, sql.ErrTxDone
	}
	stmt, err := tx.conn.PrepareContext(ctx, query)
	if err == nil {
		tx.open = append(tx.open, stmt.Close)
	}
	return stmt, err
}

// QueryContext runs a query.
func (tx *Tx) QueryContext(ctx context.Context, query string, args ...any) (rows *sql.Rows, err error) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended.Load() {
		return nil, sql.ErrTxDone
	}
	if s := tx.conn.prepared(query, tx); s != nil {
		s.reader = tx
		rows, err = s.QueryContext(ctx, args...)
	} else {
		rows, err = tx.conn.QueryContext(ctx, query, args...)
	}
	if err == nil {
		tx.open = append(tx.open, rows.Close)
	}
	return rows, err
}

// QueryRowContext runs a query for one row.
func (tx *Tx) QueryRowContext(ctx context.Context, query string, args ...any) (row *sql.Row) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if tx.ended.Load() {
		// Only database/sql can make a failed Row, and this never reaches the database.
		over, cancel := context.WithCancel(ctx)
		cancel()
		return tx.conn.QueryRowContext(over, query, args...)
	}
	if s := tx.conn.prepared(query, tx); s != nil {
		s.reader = tx
		row = s.QueryRowContext(ctx, args...)
	} else {
		row = tx.conn.QueryRowContext(ctx, query, args...)
	}
	tx.open = append(tx.open, func() error { return row.Scan() }) // a Row closes when scanned
	return row
}

// FireOnCommit fires signal once the transaction has committed.
func (tx *Tx) FireOnCommit(signal *wake.Signal) {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	if !tx.ended.Load() {
		tx.conn.fireOnCommit(signal)
	}
}

// Steady returns the context for the store's own statements. Only those that cross
// a network, or may wait for a lock, end with ctx, and then a little later.
func (tx *Tx) Steady(ctx context.Context) (context.Context, context.CancelFunc) {
	if tx.conn.remote {
		return linger(ctx)
	}
	return clock.From(ctx).Into(context.Background()), func() {}
}

// Direct runs the store's own statements as part of the job. After any error but a
// [Refusal] the job fails, even if it ignores the error.
func (tx *Tx) Direct(ctx context.Context, fn Func) error {
	ctx, cancel := tx.Steady(ctx)
	defer cancel()
	err := fn(ctx, tx)
	if _, refused := errors.AsType[refusal](err); err != nil && !refused {
		tx.mu.Lock()
		defer tx.mu.Unlock()
		tx.spoiled = err
	}
	return err
}

func (tx *Tx) closeFrom(first int) {
	first = min(first, len(tx.open))
	for i := len(tx.open) - 1; i >= first; i-- {
		_ = tx.open[i]() // most are closed already
	}
	tx.open = tx.open[:first]
}

func (tx *Tx) end() {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	tx.ended.Store(true)
	tx.closeFrom(0)
}
