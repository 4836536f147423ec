package groupcommit

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/millrace/millrace/internal/failure"
)

// ErrContended marks the error of a statement that gave up waiting for a lock.
var ErrContended = errors.New("another transaction holds a lock")

// errApart tells a job's caller to run it on a connection of its own.
var errApart = errors.New("the job must run apart")

// Server describes a database whose transactions run side by side and lock rows.
//
// A shared transaction holds the locks of all its jobs, so two of them deadlock
// where no two jobs would. Only a round's first job, which holds nothing of others,
// therefore waits for a lock, and not for long. A later job that meets one is the
// first of the next round. A first job that gives up runs apart, and waits as long
// as its context allows.
type Server struct {
	// Apart gives the connections of transactions that share nothing.
	Apart *sql.DB
	// Impatient is the statement that makes the rest of a transaction give up on
	// locks at once. Patient restores the short wait that Config.DB starts with.
	Impatient, Patient string
	// Savepoints is how many a round may have made and still take a job.
	Savepoints int
}

// Session is what the driver connections of a [Server] implement. They mark their
// own errors that are outages or [ErrContended].
type Session interface {
	// Queue holds a statement back, to share a round trip with the next.
	Queue(statement string)
	// BeginJob queues a job's savepoint. If hopeful, the job's writes may be queued too,
	// and reported as a success before they are sent.
	BeginJob(savepoint string, hopeful bool)
	// EndJob follows a job that has succeeded. It drops the savepoint unless that has been
	// sent, which it reports.
	EndJob() (saved bool)
	// Misjudged reports whether a write has failed that was reported as a success. The
	// transaction is then lost, and so is what any of its jobs made of it. If the running job
	// has timedOut, it also counts that its neighbours' writes were slow in that job's time.
	Misjudged(timedOut bool) bool
	// Control sends what is queued, and a statement that begins or ends a transaction
	// or a savepoint. No other call may end the transaction.
	Control(ctx context.Context, statement string) error
	// Trouble returns the first outage or contention since it was last called,
	// whatever became of that error. Failed means that the transaction cannot commit.
	Trouble() (failed bool, trouble error)
}

var errIgnored = errors.New("a failed statement ended the transaction, and its error was ignored")

// verdict returns what a job has come to that returned err.
func (c *connection) verdict(err error, top bool) error {
	var trouble error
	var failed bool
	if lost := c.session(func(s Session) error {
		failed, trouble = s.Trouble()
		return nil
	}); lost != nil {
		return errors.Join(err, lost)
	}
	if c.trouble == nil {
		c.trouble = trouble
	}
	if trouble = c.trouble; top {
		c.trouble = nil
	}
	if _, panics := errors.AsType[*panicked](err); panics {
		return err
	}
	switch {
	case c.shared && top && errors.Is(trouble, ErrContended):
		return trouble // the job has not had its chance, whatever it made of that
	case err == nil && failed && trouble != nil:
		return fmt.Errorf("%w: %w", errIgnored, trouble)
	case err == nil && failed:
		return errIgnored
	case err != nil && failed && failure.IsOutage(trouble) && !failure.IsOutage(err):
		return failure.Outage(err)
	}
	return err
}

func (c *connection) session(use func(Session) error) error {
	return c.Raw(func(raw any) error { return use(raw.(Session)) })
}

// apart runs fn in a transaction of its own, on the caller's goroutine.
func (g *Group) apart(ctx context.Context, fn Func) error {
	conn, err := g.config.Server.Apart.Conn(ctx)
	if err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}
	defer func() { _ = conn.Close() }() // the pool drops a connection that is left in a transaction
	lingering, cancel := linger(ctx)
	defer cancel()
	c := &connection{Conn: conn, ctx: lingering, remote: true}
	if err := c.control(g.config.Begin); err != nil {
		return fmt.Errorf("begin a transaction: %w", err)
	}

	tx, committed := &Tx{conn: c}, false
	defer func() {
		if tx.end(); !committed {
			_ = c.control("ROLLBACK")
		}
	}()
	err = fn(context.WithValue(ctx, g, tx), tx)
	if tx.end(); err == nil {
		err = tx.spoiled
	}
	if err = c.verdict(err, true); err != nil {
		return err
	}
	if err := c.commit(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	committed = true
	return nil
}
