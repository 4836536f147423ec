package groupcommit

import (
	"context"
	"fmt"
)

// depth tells a job's own savepoint from one inside it.
type depth bool

const (
	outermost depth = true
	nested    depth = false
)

// isolate runs fn under a savepoint, and reports whether the transaction
// survived. Some failures, such as an interrupted write, end all of it.
func (tx *Tx) isolate(ctx context.Context, fn Func, at depth) (intact bool, err error) {
	tx.mu.Lock()
	opened, spoiled := len(tx.open), tx.spoiled
	tx.conn.savepoints++
	err = tx.conn.savepoint(at)
	tx.mu.Unlock()
	if err != nil {
		return false, fmt.Errorf("begin a savepoint: %w", err)
	}

	returned := false
	defer func() { // also on a panic that an enclosing job may recover from
		tx.mu.Lock()
		defer tx.mu.Unlock()
		tx.closeFrom(opened)
		if err == nil {
			err = tx.spoiled
		}
		tx.spoiled = spoiled
		if tx.conn.remote {
			err = tx.conn.verdict(err, at == outermost)
		}
		if returned && err == nil {
			if err = tx.conn.release(at); err == nil {
				intact = true
				return
			}
			err = fmt.Errorf("%w: %w", errIgnored, err)
		}
		intact = tx.conn.control("ROLLBACK TO millrace") == nil && tx.conn.release(at) == nil
	}()
	err = fn(ctx, tx)
	returned = true
	return intact, err
}

// A job's own savepoint costs a server no round trip: it travels with the job's first
// statement, and the commit releases it. A job that needs no answer has none at all.

func (c *connection) savepoint(at depth) error {
	const statement = "SAVEPOINT millrace"
	if c.remote && at == outermost {
		return c.session(func(s Session) error {
			s.BeginJob(statement, c.hopeful)
			return nil
		})
	}
	return c.control(statement)
}

func (c *connection) release(at depth) error {
	if !c.remote || at == nested {
		return c.control("RELEASE millrace")
	}
	return c.session(func(s Session) error {
		if !s.EndJob() {
			c.savepoints--
		}
		return nil
	})
}
