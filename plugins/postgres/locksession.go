package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
)

// The server ends a session that has been idle for 10 s. Its holders know sooner: at
// most pingEvery + answerWithin after their last answer.
const (
	pingEvery    = time.Second
	answerWithin = 4 * time.Second
	// idlePings is how many pings in a row a session without locks lasts.
	idlePings = 5
)

var (
	errClosed = failure.Outage(errors.New("the store is closed"))
	errIdle   = errors.New("the session had no locks")
)

// lockSession is a connection that holds advisory locks, and the goroutine that uses
// it. No caller's context reaches the connection, where it would end all the locks.
type lockSession struct {
	alive    context.Context // ends when the locks are lost
	end      context.CancelCauseFunc
	requests chan lockRequest
	done     chan struct{}
}

type lockRequest struct {
	key    int64
	unlock bool
	// answer has no buffer: a lock that nobody takes from it is given back.
	answer chan bool
	gone   <-chan struct{}
}

func startLockSession(conn *pgx.Conn) *lockSession {
	s := &lockSession{requests: make(chan lockRequest), done: make(chan struct{})}
	s.alive, s.end = context.WithCancelCause(context.Background())
	go func() {
		defer close(s.done)
		s.end(s.serve(conn))
		hangUp(conn)
	}()
	return s
}

func (s *lockSession) serve(conn *pgx.Conn) error {
	ask := func(query string, args ...any) (yes bool, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), answerWithin)
		defer cancel()
		if err := conn.QueryRow(ctx, query, args...).Scan(&yes); errors.Is(err, context.DeadlineExceeded) {
			return false, errSilent
		} else if err != nil {
			return false, failure.Outage(err)
		}
		return yes, nil
	}
	const lock, unlock = `SELECT pg_try_advisory_lock($1)`, `SELECT pg_advisory_unlock($1)`

	var err error
	for held, idle := 0, 0; err == nil; {
		select {
		case <-s.alive.Done():
			return nil
		case <-time.After(again.Tick(pingEvery)):
			if idle++; held == 0 && idle >= idlePings {
				return errIdle
			}
			_, err = ask(`SELECT true`)
		case r := <-s.requests:
			idle = 0
			var got bool
			if !r.unlock {
				if got, err = ask(lock, r.key); err != nil {
					return err
				}
			} else {
				_, err = ask(unlock, r.key)
				held--
			}
			select {
			case r.answer <- got:
				if got {
					held++
				}
			case <-r.gone:
				if got {
					_, err = ask(unlock, r.key)
				}
			case <-s.alive.Done():
			}
		}
	}
	return err
}

func (s *lockSession) tryLock(ctx context.Context, key int64) (bool, error) {
	r := lockRequest{key: key, answer: make(chan bool), gone: ctx.Done()}
	for requests := s.requests; ; requests = nil {
		select {
		case requests <- r:
		case got := <-r.answer:
			return got, nil
		case <-s.alive.Done():
			return false, context.Cause(s.alive)
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// unlock gives a lock back. It waits for the server's answer little longer than ctx lasts.
func (s *lockSession) unlock(ctx context.Context, key int64) {
	r := lockRequest{key: key, unlock: true, answer: make(chan bool, 1)}
	select {
	case s.requests <- r:
	case <-s.alive.Done():
		return
	}
	ctx, cancel := again.Linger(ctx, pingEvery)
	defer cancel()
	select {
	case <-r.answer:
	case <-s.alive.Done():
	case <-ctx.Done():
	}
}

// close ends the session, if there is one.
func (s *lockSession) close() {
	if s != nil {
		s.end(errClosed)
		<-s.done
	}
}
