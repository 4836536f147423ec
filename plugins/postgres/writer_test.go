package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework/driver"
)

// Every connection that commits waits for the disk, and keeps a stronger setting.
func TestCommitsAreSynced(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		p := open(t, newURL(t)+"&synchronous_commit="+given)
		check := func(ctx context.Context, tx driver.Tx) error {
			var have string
			err := tx.QueryRowContext(ctx, `SHOW synchronous_commit`).Scan(&have)
			assert.Equal(t, want, have)
			return err
		}
		require.NoError(t, errors.Join(check(t.Context(), p.Pool()), p.Transact(t.Context(), check), p.handle(t.Context(), "a", check)))
	}
}

// A function that ends its transaction, or goes on after a failed statement, fails and
// commits nothing.
func TestOnlyTheStoreCommits(t *testing.T) {
	t.Parallel()
	p := open(t, newURL(t))
	for _, query := range []string{
		"COMMIT", " end;", "ROLLBACK", "ROLLBACK AND CHAIN", "SELECT 1; ROLLBACK", "SELECT 1 / 0",
		"-- done\nCOMMIT", "/* a /* b */ c */ COMMIT", `SELECT '\', E'\'', $a$ $$ $a$, 1 AS a$b$; COMMIT AND CHAIN`,
		"ROLLBACK AND CHAIN; SELECT 'TO '",
	} {
		work := func(ctx context.Context, tx driver.Tx) error {
			if err := p.Append(ctx, nil, plain("before")); err != nil {
				t.Error(err)
			}
			_ = statement(query)(ctx, tx)
			_ = statement(`INSERT INTO notes VALUES (1)`)(ctx, tx)
			return nil
		}
		for _, err := range []error{p.Transact(t.Context(), work), p.handle(t.Context(), "a", work)} {
			require.Error(t, err, query)
			require.NotErrorIs(t, err, driver.ErrUnavailable, query)
		}
		require.Empty(t, p.logged(t), query)
		require.Zero(t, value[int](t, p.Pool(), `SELECT (SELECT count(*) FROM notes) + count(*) FROM millrace_inbox`), query)
	}
	require.NoError(t, p.handle(t.Context(), "a", func(ctx context.Context, tx driver.Tx) error {
		err := statement(`SAVEPOINT mine; SELECT '; COMMIT', E'a''\'; END' AS "; ABORT"; DO $$ BEGIN NULL; END $$ -- ; COMMIT`)(ctx, tx)
		_ = statement(`SELECT 1 / 0`)(ctx, tx)
		return errors.Join(err, statement("rollback to\nmine")(ctx, tx))
	}))
}

// Handlers share commits and the statement that marks them, with fewer than 64 savepoints in each.
// Those that fail, however they do, leave no mark and take nobody's work with them.
func TestHandlersShareCommits(t *testing.T) {
	t.Parallel()
	const handlers = 600
	p := open(t, newURL(t))
	p.exec(t, `CREATE TABLE effects (id int, round xid8 DEFAULT pg_current_xact_id())`)
	const insert = `INSERT INTO effects (id) VALUES ($1)`
	var all sync.WaitGroup
	for i := range handlers {
		all.Go(func() {
			work, healthy := statement(insert, i), false
			switch {
			case i%20 == 1:
				work = statement(`INSERT INTO missing VALUES ($1)`, i)
			case i%20 == 3:
				work = func(ctx context.Context, tx driver.Tx) error {
					return errors.Join(statement(insert, i)(ctx, tx), assert.AnError)
				}
			case i%100 == 5:
				work = statement(insert, make(chan int)) // fails before anything is sent
			default:
				healthy = true
			}
			err := p.handle(t.Context(), fmt.Sprint(i), work)
			assert.True(t, (err == nil) == healthy && !errors.Is(err, driver.ErrUnavailable), "handler %d: %v", i, err)
		})
	}
	all.Wait()
	want := value[string](t, p.Pool(), fmt.Sprintf(`SELECT array_agg(i)::text FROM generate_series(0, %d) AS i
		WHERE i %% 20 NOT IN (1, 3) AND i %% 100 <> 5`, handlers-1))
	assert.Equal(t, want, value[string](t, p.Pool(), `SELECT array_agg(id ORDER BY id)::text FROM effects`))
	assert.Equal(t, want, value[string](t, p.Pool(), `SELECT array_agg(id::int ORDER BY id::int)::text FROM millrace_inbox`))
	largest := value[int](t, p.Pool(), `SELECT count(*) FROM effects GROUP BY round ORDER BY 1 DESC LIMIT 1`)
	assert.Greater(t, largest, 1)
	assert.Less(t, value[int](t, p.Pool(), `SELECT count(DISTINCT xmin::text) FROM effects GROUP BY round ORDER BY 1 DESC LIMIT 1`), 64)
}

func TestConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	url := newURL(t)
	p := open(t, url)
	var all sync.WaitGroup
	for range 30 {
		for name, call := range p.calls() {
			all.Go(func() { assert.NoError(t, call(t.Context()), name) })
		}
	}
	all.Wait()
	assert.Less(t, value[int](t, p.Pool(), `SELECT count(*)`+ownSessions), 18)
	p.stop()
	awaitNoSessions(t, url)
}
