package groupcommit

import (
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/millrace/millrace/internal/wake"
)

// maxStatements bounds the cache of prepared statements.
const maxStatements = 256

// connection is a writing connection.
type connection struct {
	*sql.Conn
	ctx     context.Context // bounds the control statements
	shared  bool            // it belongs to a lane
	signals []*wake.Signal  // fired by the next commit

	// A remote connection is a [Session], which caches its statements by itself.
	remote     bool
	statements map[string]*statement
	savepoints int    // made in this transaction
	hopeful    bool   // see [Session.BeginJob]
	trouble    error  // the running job's first
	led        []*job // those whose first step is taken, and that have not run
}

type statement struct {
	*sql.Stmt
	// reader is the last job that took rows from the statement. They may be open
	// until that job ends, and a statement has one cursor.
	reader *Tx
}

// prepared returns the cached statement for query, or nil if the query must run
// uncached. An error in the SQL then surfaces from that run.
func (c *connection) prepared(query string, user *Tx) *statement {
	if s, ok := c.statements[query]; ok {
		if s.reader == user && user != nil {
			return nil
		}
		return s
	}
	if c.remote || len(c.statements) >= maxStatements {
		return nil
	}
	stmt, err := c.PrepareContext(context.Background(), query)
	if err != nil {
		return nil
	}
	c.statements[query] = &statement{Stmt: stmt}
	return c.statements[query]
}

// control runs a statement that begins or ends a transaction or a savepoint.
func (c *connection) control(query string) (err error) {
	if c.remote {
		return c.session(func(s Session) error { return s.Control(c.ctx, query) })
	}
	if s := c.prepared(query, nil); s != nil {
		_, err = s.ExecContext(context.Background())
	} else {
		_, err = c.ExecContext(context.Background(), query)
	}
	return err
}

// queue is control on a remote connection, where the next statement reports any failure.
func (c *connection) queue(query string) {
	_ = c.session(func(s Session) error {
		s.Queue(query)
		return nil
	})
}

// misjudged reports whether writes that were held back have failed, or may have made
// the running job fail with err.
func (c *connection) misjudged(err error) (misjudged bool) {
	if c.remote {
		_ = c.session(func(s Session) error { // a connection that is closed has no more to tell
			misjudged = s.Misjudged(errors.Is(err, context.DeadlineExceeded))
			return nil
		})
	}
	return misjudged
}

func (c *connection) forgetStatements() {
	for _, s := range c.statements {
		_ = s.Close() // nothing uses it any more
	}
	clear(c.statements)
}

func (c *connection) fireOnCommit(signal *wake.Signal) {
	if !slices.Contains(c.signals, signal) {
		c.signals = append(c.signals, signal)
	}
}

func (c *connection) commit() error {
	if err := c.control("COMMIT"); err != nil {
		return err
	}
	for _, signal := range c.signals {
		signal.Fire()
	}
	c.signals = c.signals[:0]
	return nil
}

func (l *lane) connect() error {
	if l.conn != nil {
		return nil
	}
	conn, err := l.config.DB.Conn(context.Background())
	if err != nil {
		return err
	}
	if l.config.Prepare != nil {
		if err := l.config.Prepare(conn, l.committing.Load); err != nil {
			return errors.Join(err, conn.Close())
		}
	}
	l.conn = &connection{Conn: conn, ctx: context.Background(), remote: l.config.Server != nil, shared: true}
	if !l.conn.remote {
		l.conn.statements = map[string]*statement{}
	}
	return nil
}

func (l *lane) begin() error {
	if l.conn.remote {
		l.conn.savepoints, l.conn.trouble, l.conn.led = 0, nil, nil
		l.conn.queue(l.config.Begin)
		return nil
	}
	if len(l.conn.statements) >= maxStatements {
		l.conn.forgetStatements()
	}
	err := l.conn.control(l.config.Begin)
	if err != nil {
		l.disconnect()
	}
	return err
}

// rollback ends the transaction. A connection in an unknown state is replaced.
func (l *lane) rollback() {
	if err := l.conn.control("ROLLBACK"); err != nil {
		l.disconnect()
	}
}

func (l *lane) disconnect() {
	if l.conn != nil {
		l.conn.forgetStatements()
		_ = l.conn.Close() // the next round opens another
		l.conn = nil
	}
}
