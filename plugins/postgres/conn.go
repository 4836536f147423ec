package postgres

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/groupcommit"
)

const (
	// silence is how long a call without a deadline waits for the server, on the
	// store's own connections.
	silence = 10 * time.Second
	// replanEvery bounds the life of a cached plan. One that was made for an empty table
	// scans it, and the server keeps that plan until its next analysis.
	replanEvery = time.Second
)

var (
	errSilent = failure.Outage(errors.New("postgres: the server does not answer"))
	// errInterrupted is no outage, so that a handler which causes it is charged.
	errInterrupted = errors.New("postgres: the transaction ended when the context of an earlier statement did")
)

// connector opens the connections of one pool.
type connector struct {
	server *server
	use    role
}

func (connector) Driver() sqldriver.Driver { return stdlib.GetDefaultDriver() }

func (c connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	inner, err := stdlib.GetConnector(*c.server.config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		return c.server.setUp(ctx, conn, c.use)
	})).Connect(ctx)
	if err != nil {
		return nil, connectError(ctx, err)
	}
	opened := &conn{inner: inner.(*stdlib.Conn), use: c.use, planned: time.Now(), sound: map[string]bool{}}
	socket := opened.Conn().PgConn().Conn()
	opened.watchdog = time.AfterFunc(silence, func() { _ = socket.SetDeadline(time.Now()) })
	opened.watchdog.Stop()
	return opened, nil
}

// conn is pgx's connection for database/sql, with its outages marked. It never
// returns ErrBadConn from a statement, which would hide the cause.
type conn struct {
	inner    *stdlib.Conn
	use      role
	watchdog *time.Timer
	planned  time.Time
	reading  *rows // still coming from the server
	lost     error // why the connection is of no more use

	// These serve [groupcommit.Session].
	queued     []queued
	sound      map[string]bool // statements that have worked, and quickly
	controlled bool
	trouble    error
	// hopeful lets the running job's writes be held back, and misjudged says that one has failed.
	hopeful, misjudged bool
	held, heldBytes    int
	// burdened says that the running job is yet to send the writes of those before it,
	// and delayed that they were slow.
	burdened, delayed bool
	// jobFrom is where in queued the running job's savepoint is, or -1 once that has been sent.
	jobFrom int
}

// Conn returns the pgx connection, as pgx's own driver does.
func (c *conn) Conn() *pgx.Conn { return c.inner.Conn() }

// call runs one exchange with the server.
func (c *conn) call(ctx context.Context, exchange func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.reading != nil {
		c.reading.buffer()
	}
	if c.lost != nil {
		return c.note(c.lost)
	}
	return c.watch(ctx, exchange)
}

// watch runs an exchange, and returns its error with the marks that it deserves.
func (c *conn) watch(ctx context.Context, exchange func() error) error {
	if _, bounded := ctx.Deadline(); !bounded && c.use != forUsers {
		c.watchdog.Reset(silence)
		defer c.watchdog.Stop()
	}
	err := exchange()
	if err == nil {
		return nil
	}
	code, closed := codeOf(err), c.Conn().IsClosed()
	switch {
	case ctx.Err() != nil && (closed || code == ""):
		if closed {
			c.lost = errInterrupted
		}
		return ctx.Err()
	case code == codeIdleTransaction, closed && code == "" && !isNetwork(err): // the caller's doing
		c.lost = err
	case closed, code == codeReadOnly && readOnly(c.Conn().PgConn()):
		if errors.Is(err, sqldriver.ErrBadConn) {
			err = errors.New("it broke before the statement was sent")
		}
		err = failure.Outage(fmt.Errorf("postgres: lost the connection: %w", err))
		c.lost = err
	case code == codeLockNotAvailable && c.use == forWriting:
		err = fmt.Errorf("%w: %w", groupcommit.ErrContended, err)
	default:
		err = classify(err)
	}
	return c.note(err)
}

func (c *conn) note(err error) error {
	if c.trouble == nil && (failure.IsOutage(err) || errors.Is(err, groupcommit.ErrContended)) {
		c.trouble = err
	}
	return err
}

func (c *conn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (result sqldriver.Result, err error) {
	if ctx.Err() == nil && c.lost == nil && c.reading == nil && (len(c.queued) > 0 || c.status() == 'T') {
		if held := c.holdBack(ctx, query, args); held != nil {
			return held, nil
		}
	}
	err = c.call(ctx, func() (err error) {
		if err := c.checkControl(query); err != nil {
			return err
		}
		// The time that a statement takes is its own only if none that is held goes with it.
		if !c.sound[query] || c.held > 0 {
			if err := c.flush(ctx); err != nil {
				return err
			}
		}
		began := time.Now()
		if len(c.queued) > 0 {
			result, err = c.execQueued(ctx, query, args)
		} else {
			result, err = c.inner.ExecContext(ctx, query, args)
		}
		if c.use == forWriting && len(args) > 0 { // without any, it may be several statements
			c.remember(query, err == nil && time.Since(began) < quick)
		}
		return err
	})
	return result, err
}

func (c *conn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	var inner sqldriver.Rows
	err := c.call(ctx, func() (err error) {
		if err = c.checkControl(query); err == nil {
			err = c.flush(ctx)
		}
		if err == nil {
			inner, err = c.inner.QueryContext(ctx, query, args)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	c.reading = &rows{described: inner.(described), conn: c, ctx: ctx}
	return c.reading, nil
}

func (c *conn) Prepare(query string) (sqldriver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

// PrepareContext only checks the statement, since pgx caches each one that runs.
func (c *conn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	err := c.call(ctx, func() error {
		err := c.flush(ctx)
		if err == nil {
			_, err = c.Conn().PgConn().Prepare(ctx, "", query, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return statement{c, query}, nil
}

func (c *conn) Begin() (sqldriver.Tx, error) {
	return c.BeginTx(context.Background(), sqldriver.TxOptions{})
}

func (c *conn) BeginTx(ctx context.Context, opts sqldriver.TxOptions) (sqldriver.Tx, error) {
	tx := transaction{conn: c, ctx: ctx}
	err := c.call(ctx, func() (err error) {
		tx.inner, err = c.inner.BeginTx(ctx, opts)
		return err
	})
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// CheckNamedValue leaves all arguments to pgx.
func (*conn) CheckNamedValue(*sqldriver.NamedValue) error { return nil }

func (c *conn) Ping(ctx context.Context) error {
	return c.call(ctx, func() error { return c.Conn().Ping(ctx) })
}

// ResetSession drops old plans, which also shows that an idle connection still works.
func (c *conn) ResetSession(ctx context.Context) error {
	c.trouble = nil
	if time.Since(c.planned) < replanEvery {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	if _, err := c.Conn().Exec(ctx, "DISCARD PLANS"); err != nil {
		return sqldriver.ErrBadConn
	}
	c.planned = time.Now()
	return nil
}

func (c *conn) IsValid() bool {
	return c.lost == nil && !c.controlled && !c.Conn().IsClosed() && c.Conn().PgConn().TxStatus() == 'I'
}

func (c *conn) Close() error {
	hangUp(c.Conn())
	return nil
}

type statement struct {
	conn  *conn
	query string
}

func (statement) Close() error  { return nil }
func (statement) NumInput() int { return -1 }

func (statement) Exec([]sqldriver.Value) (sqldriver.Result, error) { return nil, errors.ErrUnsupported }
func (statement) Query([]sqldriver.Value) (sqldriver.Rows, error)  { return nil, errors.ErrUnsupported }

func (s statement) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s statement) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

// transaction is a user's own, from the pool.
type transaction struct {
	conn  *conn
	ctx   context.Context
	inner sqldriver.Tx
}

func (t transaction) Commit() error { return t.conn.call(t.ctx, t.inner.Commit) }

func (t transaction) Rollback() error {
	return t.conn.call(context.WithoutCancel(t.ctx), t.inner.Rollback)
}
