package postgres

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/millrace/millrace/internal/groupcommit"
)

var _ groupcommit.Session = (*conn)(nil)

var errNotYours = errors.New("postgres: the framework ends this transaction; return an error to undo it")

// Queue implements [groupcommit.Session].
func (c *conn) Queue(statement string) {
	c.queued, c.controlled = append(c.queued, queued{sql: statement}), true
}

// BeginJob implements [groupcommit.Session].
func (c *conn) BeginJob(savepoint string, hopeful bool) {
	c.jobFrom, c.hopeful = len(c.queued), hopeful
	c.burdened, c.delayed = c.held > 0, false
	c.Queue(savepoint)
}

// EndJob implements [groupcommit.Session].
func (c *conn) EndJob() (saved bool) {
	if c.hopeful = false; c.jobFrom >= 0 {
		c.queued = slices.Delete(c.queued, c.jobFrom, c.jobFrom+1)
	}
	saved, c.jobFrom = c.jobFrom < 0, -1
	return saved
}

// Misjudged implements [groupcommit.Session].
func (c *conn) Misjudged(timedOut bool) bool {
	delayed := c.delayed
	c.delayed = false // a delay excuses one job, once
	return c.misjudged || timedOut && delayed
}

// Control implements [groupcommit.Session].
func (c *conn) Control(ctx context.Context, statement string) error {
	return c.call(ctx, func() error {
		if c.controlled && len(c.queued) == 0 && c.status() == 'I' && statement != "ROLLBACK" {
			return errNotYours
		}
		c.hopeful = false // since inside a savepoint, a job may be counting on an error
		tag, err := c.sendControl(ctx, statement)
		c.controlled = c.status() != 'I'
		if err == nil && statement == "COMMIT" && tag.String() != "COMMIT" {
			return pgx.ErrTxCommitRollback
		}
		return err
	})
}

// Trouble implements [groupcommit.Session].
func (c *conn) Trouble() (failed bool, trouble error) {
	trouble, c.trouble = c.trouble, nil
	return c.lost != nil || len(c.queued) == 0 && c.status() != 'T', trouble
}

func (c *conn) status() byte { return c.Conn().PgConn().TxStatus() }

// checkControl refuses a statement that would end the framework's transaction, or
// that follows one which did, and makes sure that the transaction fails.
func (c *conn) checkControl(query string) error {
	if c.controlled && (endsTransaction(query) || len(c.queued) == 0 && c.status() == 'I') {
		c.abandon(errNotYours)
		return errNotYours
	}
	return nil
}

// abandon makes every later call fail. The pool closes the connection, which rolls back.
func (c *conn) abandon(cause error) {
	c.lost = fmt.Errorf("postgres: the transaction has ended: %v", cause) //nolint:errorlint // the cause's marks apply to the first error only
}

// flush sends the queued statements by themselves.
func (c *conn) flush(ctx context.Context) error {
	if len(c.queued) == 0 {
		return nil
	}
	held := c.held > 0 // and then send has seen to a failure
	_, err := c.sendControl(ctx, "")
	if err != nil && !held {
		c.abandon(err)
	}
	return err
}

// sendControl sends what is queued, and then a statement that has no arguments. Those
// need no preparing, which a failed transaction would refuse.
func (c *conn) sendControl(ctx context.Context, statement string) (pgconn.CommandTag, error) {
	if c.held > 0 {
		if _, err := c.send(ctx, queued{}); err != nil || statement == "" {
			return pgconn.CommandTag{}, err
		}
	}
	var statements strings.Builder
	for _, ahead := range c.queued {
		statements.WriteString(ahead.sql + "; ")
	}
	c.queued, c.jobFrom = c.queued[:0], -1
	return c.Conn().Exec(ctx, statements.String()+statement)
}

// execQueued sends the queued statements and one more in a single round trip.
func (c *conn) execQueued(ctx context.Context, query string, named []sqldriver.NamedValue) (sqldriver.Result, error) {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = arg.Value
	}
	tag, err := c.send(ctx, queued{sql: query, args: args})
	return sqldriver.RowsAffected(tag.RowsAffected()), err
}
