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
