package drivertest

import (
	"context"
	"crypto/rand"
	"errors"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

// A store may commit many transactions as one. These checks queue a culprit
// among healthy writes, none of which may notice it.

const (
	endlessRead  = `WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i < 0`
	endlessWrite = `INSERT INTO notes (id) ` + endlessRead
	// culpritsNote is above the ids of all neighbours.
	culpritsNote = 1000
)

func isolationChecks() []check {
	culprit := func(name string, fn driver.TxFunc) check {
		return check{name, func(t *testing.T, module fx.Option) {
			s := openStore(t, module)
			amongNeighbours(t, s, s.handle, fn)
			require.NoError(t, s.Transact(t.Context(), statement(`DELETE FROM notes`)))
			amongNeighbours(t, s, s.Transact, fn)
		}}
	}
	return []check{
		culprit("Error", func(context.Context, driver.Tx) error { return errHandler }),
		culprit("Panic", func(context.Context, driver.Tx) error { panic(errHandler) }),
		culprit("Goexit", func(context.Context, driver.Tx) error { runtime.Goexit(); return nil }), // as t.Fatal does
		culprit("BadSQL", statement(`INSERT INTO missing VALUES (1)`)),
		culprit("BrokenConstraint", note(culpritsNote)),
		culprit("BrokenDeferredConstraint", statement(`INSERT INTO notes (id, parent) VALUES (1001, -1)`)),
		culprit("InterruptedRead", interrupted(endlessRead, 5*time.Millisecond)),
		culprit("InterruptedWrite", interrupted(endlessWrite, 5*time.Millisecond)),
		culprit("IgnoredFatalError", ignoreFatalError),
		culprit("LeakedRowsAndError", failing(leak)),
		{"LeakedRows", leakedRows},
		{"DeadlinesAtAnyMoment", deadlinesAtAnyMoment},
	}
}

func statement(query string) driver.TxFunc {
	return func(ctx context.Context, tx driver.Tx) error { return got(tx.ExecContext(ctx, query)).err }
}

func interrupted(query string, after time.Duration) driver.TxFunc {
	return func(ctx context.Context, tx driver.Tx) error {
		ctx, cancel := context.WithTimeout(ctx, after)
		defer cancel()
		return statement(query)(ctx, tx)
	}
}

// ignoreFatalError goes on after its transaction is lost. A deadline that passes before
// the write has begun does no harm, so it tries longer ones while its own note stands.
func ignoreFatalError(ctx context.Context, tx driver.Tx) error {
	for after, id := time.Millisecond, 0; after < 10*time.Second; after *= 4 {
		_ = interrupted(endlessWrite, after)(ctx, tx)
		if tx.QueryRowContext(ctx, `SELECT id FROM notes WHERE id = $1`, culpritsNote).Scan(&id) != nil {
			break
		}
	}
	_ = note(culpritsNote+1)(ctx, tx)
	return nil
}

// leak leaves a statement and rows open.
func leak(ctx context.Context, tx driver.Tx) error {
	if _, err := tx.PrepareContext(ctx, `SELECT 1`); err != nil {
		return err
	}
	rows, err := tx.QueryContext(ctx, `SELECT 1 UNION ALL SELECT 2`)
	if err != nil {
		return err
	}
	rows.Next()
	return rows.Err()
}

// amongNeighbours runs a culprit that writes its neighbours' notes, so that any
// who saw its work would break a constraint, and then goes wrong.
func amongNeighbours(t *testing.T, s store, transact transactor, goWrong driver.TxFunc) {
	const rounds, writers = 4, 13
	ctx := t.Context()
	var notes []int
	logged := ids(s.readAll(t, ""))
	for round := range rounds {
		first, guilty := round*writers, round*(writers-1)/(rounds-1)
		var tooSoon error
		culprit := func(ctx context.Context, tx driver.Tx) error {
			err := errors.Join(note(culpritsNote)(ctx, tx), s.Append(ctx, tx, plain(event("culprit", ""))))
			for id := first; id < first+writers && err == nil; id++ {
				_, err = tx.ExecContext(ctx, `INSERT INTO notes (id) VALUES ($1) ON CONFLICT DO NOTHING`, id)
			}
			if tooSoon = err; err != nil {
				return err // a store may stop it at a lock, and run it again
			}
			return goWrong(ctx, tx)
		}

		release := occupy(t, transact, statement(`SELECT 1`))
		results := make([]chan error, writers)
		for i := range writers {
			id, m := first+i, event(rand.Text(), "")
			write := func() error { return transact(ctx, note(id)) }
			switch {
			case i == guilty:
				write = func() error { return transact(ctx, culprit) }
			case i%3 == 1:
				write, logged = func() error { return s.Append(ctx, nil, plain(m)) }, append(logged, m.ID)
			case i%3 == 2:
				write = func() error { return got(s.Inbox(queue).Handle(ctx, m, note(id))).err }
				fallthrough
			default:
				notes = append(notes, id)
			}
			results[i] = launch(write)
		}
		release()
		for i, result := range results {
			if err := await(t, result, "a write to end"); i == guilty {
				require.Error(t, err)
				require.NoError(t, tooSoon, "the culprit failed too soon")
				require.NotErrorIs(t, err, driver.ErrUnavailable, "the culprit would be retried for ever")
			} else {
				require.NoError(t, err, "a neighbour failed")
			}
		}
	}
	s.requireNotes(t, notes...)
	assert.ElementsMatch(t, logged, ids(s.readAll(t, "")))
}

// launch is [async] that returns once fn is about to run, and sends an error if
// fn ends without returning.
func launch(fn func() error) chan error {
	result, running := make(chan error, 1), make(chan struct{})
	go func() {
		err := errors.New("it did not return")
		defer func() {
			_ = recover()
			result <- err
		}()
		close(running)
		err = fn()
	}()
	<-running
	return result
}

func leakedRows(t *testing.T, module fx.Option) {
	s := openStore(t, module)
	require.NoError(t, errors.Join(together(20, func(i int) error {
		return []transactor{s.Transact, s.handle}[i/2%2](t.Context(), func(ctx context.Context, tx driver.Tx) error {
			err := note(i)(ctx, tx)
			if i%2 == 0 {
				return errors.Join(err, leak(ctx, tx))
			}
			return errors.Join(err, tx.QueryRowContext(ctx, `SELECT id FROM notes`).Err())
		})
	})...))
	assert.Len(t, got(s.reopen(t, module).notes(t.Context())).must(t), 20)
}

// deadlinesAtAnyMoment aims deadlines at every step of a transaction, in case
// an interrupt lands on the statement after the one that it was meant for.
func deadlinesAtAnyMoment(t *testing.T, module fx.Option) {
	const writers, each = 4, 75
	s := openStore(t, module)
	hurrying, stop := context.WithCancel(t.Context())
	var hurried sync.WaitGroup
	defer hurried.Wait()
	defer stop()
	ways := []transactor{s.Transact, s.handle}
	for _, transact := range ways {
		hurried.Go(func() {
			for n := 0; hurrying.Err() == nil; n++ {
				_ = transact(hurrying, failing(func(ctx context.Context, tx driver.Tx) error {
					ctx, cancel := context.WithTimeout(ctx, time.Duration(n%100)*10*time.Microsecond)
					defer cancel()
					return errors.Join(note(culpritsNote)(ctx, tx), got(s.notes(ctx)).err, leak(ctx, tx))
				}))
			}
		})
	}
	require.NoError(t, errors.Join(together(writers, func(i int) (err error) {
		for n := 0; n < each && err == nil; n++ {
			err = ways[i%2](t.Context(), note(i*each+n))
		}
		return err
	})...))
	assert.Len(t, got(s.notes(t.Context())).must(t), writers*each)
}
