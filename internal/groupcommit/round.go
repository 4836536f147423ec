package groupcommit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/millrace/millrace/internal/failure"
)

// roundTime is how long a transaction keeps taking jobs, which bounds the wait
// that slow neighbours add to a job that has run.
const roundTime = 10 * time.Millisecond

// round runs first and the jobs that follow it in the transaction that has begun.
func (l *lane) round(first *job) {
	defer l.watchForStall()()

	var ran []*job
	var running *job
	defer func() {
		if running != nil { // it called runtime.Goexit, so another goroutine takes over
			l.rollback()
			running.result <- errors.New("the transaction's function ended its goroutine, as t.Fatal does")
			l.runAgain(ran, false)
			go l.loop()
		}
	}()
	server, began, led := l.config.Server, time.Now(), false
	for j := first; j != nil; j = l.take(false) {
		if server != nil && len(ran) == 1 {
			l.conn.queue(server.Impatient)
		}
		if !led {
			if err := l.leadFrom(j); err != nil {
				l.startOver(ran, j, err)
				return
			}
			led = len(l.conn.led) > 0
		}
		running = j
		intact := j.run(l)
		running = nil
		if (!intact || j.err != nil) && l.conn.misjudged(j.err) {
			l.runCarefully(ran, j)
			return
		}
		contended := l.yield(j, j == first)
		if !intact {
			if l.rollback(); !contended {
				j.result <- l.blame(j.err)
			}
			l.runAgain(ran, false)
			return
		}
		if contended {
			break
		}
		ran = append(ran, j)
		// Jobs that have come since the lead are better off sharing the next round's.
		if j.alone || led && len(l.conn.led) == 0 || time.Since(began) > roundTime || server != nil && l.conn.savepoints >= server.Savepoints {
			break
		}
	}
	l.finish(ran)
}

// startOver follows the loss of a transaction in a lead, which is nobody's fault.
func (l *lane) startOver(ran []*job, next *job, err error) {
	if l.conn.misjudged(err) {
		l.runCarefully(ran, next)
		return
	}
	l.rollback()
	l.putBack(next)
	l.runAgain(ran, false)
}

// yield reports whether j has met a lock, and if so sees to its next try.
func (l *lane) yield(j *job, hasWaited bool) bool {
	switch {
	case !errors.Is(j.err, ErrContended):
		return false
	case hasWaited:
		j.result <- errApart
	default:
		l.putBack(j)
	}
	return true
}

// blame tells a job that ran out of time on a dead link from one that was slow.
func (l *lane) blame(err error) error {
	if l.config.Server != nil && errors.Is(err, context.DeadlineExceeded) && failure.IsOutage(l.config.DB.Ping()) {
		return failure.Outage(err)
	}
	return err
}

// finish commits the transaction, and gives the jobs that ran their results.
func (l *lane) finish(ran []*job) {
	if len(l.conn.led) > 0 {
		l.capacity = len(ran)
	} else {
		l.capacity = max(l.capacity, 2*len(ran))
	}
	err := l.conn.undo(l.conn.led...)
	if err == nil {
		if server := l.config.Server; server != nil {
			l.conn.queue(server.Patient)
		}
		l.committing.Store(true)
		err = l.conn.commit()
		l.committing.Store(false)
	}
	if err != nil && l.conn.misjudged(nil) {
		l.runCarefully(ran)
		return
	}
	if err != nil {
		err = l.config.Classify(fmt.Errorf("commit: %w", err))
		l.rollback()
		if len(ran) > 1 && !failure.IsOutage(err) {
			l.runAgain(ran, true) // to find whose deferred constraint it was
			return
		}
		if errors.Is(err, ErrContended) {
			err = errApart
		}
	}
	for _, j := range ran {
		if j.err == nil {
			j.err = err
		}
		j.result <- j.err
	}
}

// runAgain puts back the jobs of a lost transaction that had succeeded. To run
// alone it puts back all, since the culprit's work may be what the others failed on.
func (l *lane) runAgain(ran []*job, alone bool) {
	l.putBack(slices.DeleteFunc(ran, func(j *job) bool {
		j.alone = alone
		if j.err == nil || alone {
			return false
		}
		j.result <- j.err
		return true
	})...)
}

// waryTime is how long no write is held back after one has failed, so that a handler
// which fails often does not keep its neighbours running twice.
const waryTime = 5 * time.Second

// runCarefully starts over after a write that was held back has failed or been slow. The
// jobs that failed before that were told the truth. Those in doubt may not have been.
func (l *lane) runCarefully(ran []*job, inDoubt ...*job) {
	l.rollback()
	l.waryUntil = time.Now().Add(waryTime)
	for _, j := range slices.Concat(ran, inDoubt) {
		j.careful = true
	}
	l.putBack(inDoubt...)
	l.runAgain(ran, false)
}
