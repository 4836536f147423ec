package postgres

import (
	"bytes"
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A round trip costs more than a small write. So a write that has worked before is taken
// to work again: it is held back, and travels with whatever next needs an answer. The
// server still runs every statement in order. If one that was held back fails, the
// transaction is given up, and its jobs run again with nothing held back.
const (
	// quick is the longest that a statement may have taken in order to be held back.
	quick = 20 * time.Millisecond
	// heldTimeout ends held statements that are slow after all, since no handler's timeout covers them.
	heldTimeout = 2 * time.Second
	// The queue is sent once it has reached either limit.
	maxHeld      = 1024
	maxHeldBytes = 1 << 20
	// maxSound bounds the statements that a connection remembers.
	maxSound = 256
)

var errUnsent = errors.New("postgres: the transaction ended before the statement was sent")

// queued is a statement that waits to be sent. Only a write that is held back has a result.
type queued struct {
	sql    string
	args   []any
	result *promise
}

// promise is the result of a write that is held back. Reading it sends the write.
type promise struct {
	conn *conn
	ctx  context.Context
	rows int64
	kept bool
}

func (*promise) LastInsertId() (int64, error) { return sqldriver.RowsAffected(0).LastInsertId() }

func (p *promise) RowsAffected() (int64, error) {
	if c := p.conn; !p.kept && c.held > 0 && c.lost == nil {
		ctx := context.WithoutCancel(p.ctx) // the statement's own may have been ended by now
		if err := c.call(ctx, func() error { return c.flush(ctx) }); err != nil {
			return 0, err
		}
	}
	if !p.kept {
		return 0, errUnsent
	}
	return p.rows, nil
}

func (c *conn) remember(query string, sound bool) {
	if len(c.sound) >= maxSound {
		clear(c.sound)
	}
	c.sound[query] = sound
}

// holdBack queues a write if it may, and returns nil otherwise.
func (c *conn) holdBack(ctx context.Context, query string, named []sqldriver.NamedValue) *promise {
	if !c.hopeful || !c.sound[query] || c.held >= maxHeld || c.heldBytes >= maxHeldBytes || !isWrite(query) {
		return nil
	}
	args := make([]any, len(named))
	for i, arg := range named {
		// The caller may change whatever else once the call has returned.
		switch value := arg.Value.(type) {
		case nil, bool, int, int16, int32, int64, float32, float64, time.Time:
			args[i] = value
		case string:
			args[i], c.heldBytes = arg.Value, c.heldBytes+len(value)
		case []byte:
			args[i], c.heldBytes = bytes.Clone(value), c.heldBytes+len(value)
		default:
			return nil
		}
	}
	result := &promise{conn: c, ctx: ctx}
	c.queued, c.held = append(c.queued, queued{query, args, result}), c.held+1
	return result
}

// send sends the queued statements in one round trip, followed by last unless that is
// empty. A failure of any but last makes the connection useless, unless the running job's
// own write has met a lock: that job runs again in any case, and its savepoint is there.
func (c *conn) send(ctx context.Context, last queued) (tag pgconn.CommandTag, err error) {
	ahead, held, savepoint := c.queued, c.held > 0, c.jobFrom
	c.queued, c.held, c.heldBytes, c.jobFrom = nil, 0, 0, -1
	if held {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, heldTimeout)
		defer cancel()
	}
	if c.burdened {
		defer func(began time.Time) { c.burdened, c.delayed = false, time.Since(began) > quick }(time.Now())
	}
	batch := pgx.Batch{QueuedQueries: make([]*pgx.QueuedQuery, 0, len(ahead)+1)}
	for _, statement := range append(ahead, last) {
		if statement.sql != "" {
			batch.Queue(statement.sql, statement.args...)
		}
	}
	results := c.Conn().SendBatch(ctx, &batch)
	for i, statement := range ahead {
		if tag, err = results.Exec(); codeOf(err) == codeLockNotAvailable && c.hopeful && i > savepoint {
			_ = results.Close()
			return tag, err
		} else if err != nil {
			// pgx prepares and encodes the whole batch first. So a savepoint may be
			// missing, and a rollback would then undo a neighbour.
			_ = results.Close()
			c.misjudged = held
			c.abandon(err)
			return tag, err
		}
		if statement.result != nil {
			statement.result.rows, statement.result.kept = tag.RowsAffected(), true
		}
	}
	if last.sql != "" {
		tag, _ = results.Exec() // Close repeats the error
	}
	return tag, results.Close()
}
