package groupcommit

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/clock"
)

// Func is the work of one job.
type Func func(ctx context.Context, tx *Tx) error

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refusal marks an error of a direct job that has written nothing.
func Refusal(err error) error { return refusal{err} }

// panicked carries a panic from the group's goroutine to the job's caller.
type panicked struct {
	value any
	stack []byte
}

func (p *panicked) Error() string {
	return fmt.Sprintf("%v\n\nraised in a transaction:\n%s", p.value, p.stack)
}

type job struct {
	ctx      context.Context
	fn       Func
	isolated bool
	alone    bool
	careful  bool // none of its writes is held back
	err      error
	result   chan error

	merger *Merger
	lead   *Lead
	rest   Func
	item   any
	size   int

	// running is held while fn runs, so that a caller who gives up does not
	// return while fn still uses its variables.
	running sync.Mutex
}

func (j *job) wait() error {
	var err error
	select {
	case err = <-j.result:
	case <-j.ctx.Done():
		j.running.Lock()
		defer j.running.Unlock()
		select {
		case err = <-j.result:
		default:
			return j.ctx.Err()
		}
	}
	if p, ok := errors.AsType[*panicked](err); ok {
		panic(p)
	}
	return err
}

// run sets j.err, and reports whether the transaction can go on.
func (j *job) run(l *lane) (intact bool) {
	j.running.Lock()
	defer j.running.Unlock()
	if j.err = j.ctx.Err(); j.err != nil {
		return !l.conn.takeLed(j) || l.conn.undo(j) == nil
	}
	tx := &Tx{conn: l.conn}
	defer tx.end()
	if l.conn.hopeful = j.isolated && !j.careful && time.Now().After(l.waryUntil); j.isolated {
		fn, led := j.fn, l.conn.takeLed(j)
		if led {
			fn = j.rest
		}
		intact, j.err = tx.isolate(context.WithValue(j.ctx, l.Group, tx), recovering(fn), outermost)
		return intact && (!led || j.err == nil || l.conn.undo(j) == nil)
	}
	if l.conn.remote { // where any failed statement, if only for a lock, ends the transaction
		ctx, cancel := tx.Steady(j.ctx)
		defer cancel()
		intact, j.err = tx.isolate(ctx, recovering(j.fn), outermost)
		return intact
	}
	j.err = recovering(j.fn)(clock.From(j.ctx).Into(context.Background()), tx)
	_, refused := errors.AsType[refusal](j.err)
	return j.err == nil || refused
}

func recovering(fn Func) Func {
	return func(ctx context.Context, tx *Tx) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = &panicked{value, debug.Stack()}
			}
		}()
		return fn(ctx, tx)
	}
}
