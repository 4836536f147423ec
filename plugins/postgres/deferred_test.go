package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
)

// trust runs a write until it is held back, which shows in its having no savepoint.
func trust(t *testing.T, p process, write func(n int) driver.TxFunc, isHeld string) {
	for n := 1; n < 200; n++ {
		require.NoError(t, p.handle(t.Context(), fmt.Sprint("warm ", n), write(-n)))
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() { assert.NoError(t, p.handle(t.Context(), fmt.Sprint("warm ", n, " ", i), write(-1000*n-i))) })
		}
		if all.Wait(); value[bool](t, p.Pool(), isHeld) {
			return
		}
	}
	t.Fatal("the write is never held back")
}

const (
	createLedger = `CREATE TABLE ledger (id int PRIMARY KEY, note bytea, round xid8 DEFAULT pg_current_xact_id())`
	addToLedger  = `INSERT INTO ledger (id, note) SELECT $1, $2 FROM pg_sleep($3)`
	ledgerIDs    = `SELECT coalesce(array_agg(id ORDER BY id), '{}')::text FROM ledger WHERE id >= 0`
	ledgerIsHeld = `SELECT EXISTS (SELECT FROM ledger WHERE xmin = round::xid)`
)

func trustedLedger(t *testing.T) process {
	p := open(t, newURL(t))
	p.exec(t, createLedger)
	trust(t, p, func(n int) driver.TxFunc { return statement(addToLedger, n, []byte{}, 0.0) }, ledgerIsHeld)
	return p
}

func TestAHeldWriteThatFailsIsChargedToItsOwnHandler(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			id := i
			if i%50 == 25 {
				id = -1 // which is taken
			}
			var told error
			err := p.handle(t.Context(), fmt.Sprint(i), func(ctx context.Context, tx driver.Tx) error {
				told = statement(addToLedger, id, []byte{}, 0.0)(ctx, tx)
				return told
			})
			refusal, refused := errors.AsType[*pgconn.PgError](told)
			assert.Equal(t, id < 0, refused && refusal.Code == "23505", "the handler's last run sees the truth")
			assert.Equal(t, told, err)
		})
	}
	all.Wait()
	assert.Equal(t, 196, value[int](t, p.Pool(), `SELECT count(*) FROM ledger WHERE id >= 0`))
	assert.Equal(t, 196, value[int](t, p.Pool(), `SELECT count(*) FROM millrace_inbox WHERE id NOT LIKE 'warm%'`))
}

func TestHeldWritesAreSeenInOrderAndAsTheyWereGiven(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			err := p.handle(t.Context(), fmt.Sprint(i), func(ctx context.Context, tx driver.Tx) error {
				var next int
				if err := tx.QueryRowContext(ctx, `SELECT count(*) FROM ledger WHERE id >= 0`).Scan(&next); err != nil {
					return err
				}
				note := []byte("kept")
				result, err := tx.ExecContext(ctx, addToLedger, next, note, 0.0)
				if copy(note, "lost"); err == nil && i%3 == 0 {
					rows, err := result.RowsAffected()
					assert.Equal(t, []any{int64(1), nil}, []any{rows, err})
				}
				if i%10 == 0 {
					return assert.AnError
				}
				return err
			})
			assert.Equal(t, i%10 == 0, err != nil, err)
		})
	}
	all.Wait()
	assert.Equal(t, "90 89", value[string](t, p.Pool(), `SELECT count(*) || ' ' || max(id) FROM ledger WHERE note = 'kept'`))
}

func TestAHeldWriteThatHangsMeetsItsHandlersTimeout(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	err := p.handle(t.Context(), "slow", func(ctx context.Context, tx driver.Tx) error {
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		defer cancel()
		return statement(addToLedger, 1, []byte{}, 3600.0)(ctx, tx)
	})
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, driver.ErrUnavailable)
	assert.NoError(t, p.handle(t.Context(), "next", statement(addToLedger, 2, []byte{}, 0.0)))
}

func TestAHeldWriteWaitsForALockLikeAnyOther(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	rival, err := p.Pool().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	require.NoError(t, statement(addToLedger, 1, []byte("rival"), 0.0)(t.Context(), rival))
	waiting := make(chan error, 1)
	go func() { waiting <- p.handle(t.Context(), "a", statement(addToLedger, 1, []byte("mine"), 0.0)) }()
	require.NoError(t, p.handle(t.Context(), "b", statement(addToLedger, 2, []byte{}, 0.0)))
	require.Eventually(t, func() bool {
		return value[bool](t, p.Pool(), `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
			AND wait_event_type = 'Lock' AND clock_timestamp() - query_start > '200 ms')`)
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, rival.Rollback())
	require.NoError(t, <-waiting)
	assert.Equal(t, "mine", value[string](t, p.Pool(), `SELECT note FROM ledger WHERE id = 1`))
}

// together runs handlers in their order, at the start of one transaction.
func together(t *testing.T, p process, handlers ...driver.TxFunc) []error {
	var all sync.WaitGroup
	entered, release := make(chan struct{}), make(chan struct{})
	enter := sync.OnceFunc(func() { close(entered) })
	all.Go(func() {
		assert.NoError(t, p.handle(t.Context(), "ahead", func(ctx context.Context, tx driver.Tx) error {
			enter()
			<-release
			return statement(`SELECT pg_sleep(0.02)`)(ctx, tx) // which uses up its transaction's time
		}))
	})
	<-entered
	results := make([]error, len(handlers))
	for i, handler := range handlers {
		ctx := waitedOn{t.Context(), make(chan struct{}, 1)}
		all.Go(func() { results[i] = p.handle(ctx, fmt.Sprint("together ", i), handler) })
		<-ctx.waiting
	}
	close(release)
	all.Wait()
	return results
}

// waitedOn is a context that tells when a call begins to wait.
type waitedOn struct {
	context.Context
	waiting chan struct{}
}

func (c waitedOn) Done() <-chan struct{} {
	select {
	case c.waiting <- struct{}{}:
	default:
	}
	return c.Context.Done()
}

func TestANeighboursSlowWriteUsesUpNoneOfAHandlersTime(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	results := together(t, p, statement(addToLedger, 1, []byte{}, 0.7), func(ctx context.Context, tx driver.Tx) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		return statement(`SELECT pg_sleep(0.4)`)(ctx, tx)
	})
	assert.Equal(t, []error{nil, nil}, results)
	assert.Equal(t, 1, value[int](t, p.Pool(), `SELECT count(*) FROM ledger WHERE id >= 0`))
}

// The marks of the handlers that wait are in the transaction already.
func TestAScriptThatCommitsLosesNoNeighbour(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	results := together(t, p,
		statement(`BEGIN; INSERT INTO ledger (id) VALUES (1); COMMIT;`), statement(addToLedger, 2, []byte{}, 0.0))
	require.Error(t, results[0])
	require.NoError(t, results[1])
	assert.Equal(t, "{2}", value[string](t, p.Pool(), ledgerIDs))
}

func TestAWriteIsHeldBackBehindItsComment(t *testing.T) {
	t.Parallel()
	p := open(t, newURL(t))
	p.exec(t, createLedger)
	trust(t, p, func(n int) driver.TxFunc { return statement("-- name: Add :exec\n"+addToLedger, n, []byte{}, 0.0) }, ledgerIsHeld)
}

func TestHoldingBackChangesNothingThatAHandlerSees(t *testing.T) {
	t.Parallel()
	add := func(id int) driver.TxFunc { return statement(addToLedger, id, []byte{}, 0.0) }
	const taken = -1
	for name, c := range map[string]struct {
		handler func(context.Context, process, driver.Tx) error
		fails   bool
		want    string
	}{
		"ignored error": {func(ctx context.Context, _ process, tx driver.Tx) error {
			_, _ = add(2)(ctx, tx), add(taken)(ctx, tx)
			return nil
		}, true, "{1,9}"},
		"own savepoint": {func(ctx context.Context, _ process, tx driver.Tx) error {
			err := statement(`SAVEPOINT mine`)(ctx, tx)
			if add(taken)(ctx, tx) == nil {
				return errors.Join(err, add(3)(ctx, tx))
			}
			return errors.Join(err, statement(`ROLLBACK TO mine`)(ctx, tx), add(2)(ctx, tx))
		}, false, "{1,2,9}"},
		"nested": {func(ctx context.Context, p process, tx driver.Tx) error {
			err := add(2)(ctx, tx)
			if p.Transact(ctx, add(taken)) == nil {
				return assert.AnError
			}
			return errors.Join(err, add(3)(ctx, tx))
		}, false, "{1,2,3,9}"},
		"prepared, with rows open": {func(ctx context.Context, _ process, tx driver.Tx) error {
			prepared, err := tx.PrepareContext(ctx, addToLedger)
			if err != nil {
				return err
			}
			defer prepared.Close()
			rows, err := tx.QueryContext(ctx, `SELECT id + generate_series(1, 2) FROM ledger WHERE id = 1`)
			if err != nil {
				return err
			}
			defer rows.Close()
			for id := 0; rows.Next() && err == nil; {
				if err = rows.Scan(&id); err == nil {
					_, err = prepared.ExecContext(ctx, id, []byte{}, 0.0)
				}
			}
			return errors.Join(err, rows.Err())
		}, false, "{1,2,3,9}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := trustedLedger(t)
			results := together(t, p, add(1), func(ctx context.Context, tx driver.Tx) error { return c.handler(ctx, p, tx) }, add(9))
			require.NoError(t, errors.Join(results[0], results[2]))
			assert.Equal(t, c.fails, results[1] != nil, results[1])
			assert.Equal(t, c.want, value[string](t, p.Pool(), ledgerIDs))
		})
	}
}

func TestAHeldResultCanBeReadFromAnotherGoroutine(t *testing.T) {
	t.Parallel()
	p := trustedLedger(t)
	var all sync.WaitGroup
	for i := range 200 {
		all.Go(func() {
			assert.NoError(t, p.handle(t.Context(), fmt.Sprint(i), func(ctx context.Context, tx driver.Tx) error {
				result, err := tx.ExecContext(ctx, addToLedger, i, []byte{}, 0.0)
				if err == nil {
					all.Go(func() {
						rows, err := result.RowsAffected()
						assert.Equal(t, []any{int64(1), nil}, []any{rows, err})
					})
				}
				return err
			}))
		})
	}
	all.Wait()
	assert.Equal(t, 200, value[int](t, p.Pool(), `SELECT count(*) FROM ledger WHERE id >= 0`))
}
