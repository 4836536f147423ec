// Package postgres keeps a service's events, inbox and own tables in PostgreSQL
// 14 or later.
//
// All apps with the same URL share one store, as replicas do. [Schema] gives a
// service a store of its own in the same database.
//
// A process opens at most 18 connections: 2 that write, 4 that read, 1 that holds
// locks, 1 that listens, and 10 for users' queries and transactions. All but the
// listener close when they are idle.
package postgres

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"
	"time"

	"github.com/pressly/goose/v3"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/groupcommit"
	"github.com/millrace/millrace/internal/sqlstore"
)

//go:embed migrations
var migrations embed.FS

// Option changes a default of [Module].
type Option func(*options) error

type options struct {
	schema   string
	poolSize int
}

// Schema puts the store's tables and those of the app's modules in the named schema,
// which is created if it is missing. It replaces the search path, and comes before
// one that the URL has.
//
// The default is the first schema of the search path, which is usually public.
func Schema(name string) Option {
	return func(o *options) error {
		if !validSchema(name) {
			return fmt.Errorf("the schema's name %q must have 1 to 63 letters, digits, underscores and hyphens", name)
		}
		o.schema = name
		return nil
	}
}

// PoolSize sets the most connections that users' queries and transactions have
// between them. The default is 10.
func PoolSize(n int) Option {
	return func(o *options) error {
		if n < 1 {
			return fmt.Errorf("the pool's size is %d, and must be at least 1", n)
		}
		o.poolSize = n
		return nil
	}
}

// Module makes the database at url the app's store. The URL has libpq's form, such
// as postgres://shop:password@db.example:5432/shop?sslmode=verify-full, and the
// PG variables of the environment fill in what it leaves out.
func Module(url string, opts ...Option) fx.Option {
	return fx.Module("postgres", fx.Provide(func(lifecycle fx.Lifecycle) (driver.Store, error) {
		s, err := open(url, opts)
		if err != nil {
			return nil, fmt.Errorf("postgres: %w", err)
		}
		lifecycle.Append(fx.StopHook(s.close))
		return s, nil
	}))
}

// store adds to the shared SQL what reaches other processes.
type store struct {
	*sqlstore.Store
	locks    *locks
	listener *listener
}

// markAll is [sqlstore.Config.MarkAll].
const markAll = `WITH offered AS (
	SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bytea[], $5::bytea[]) AS o (n, queue, id, line, rest)
), added AS (
	INSERT INTO millrace_inbox (queue, id, time) SELECT queue, id, $6 FROM offered o
	WHERE (SELECT 1 FROM millrace_parked p WHERE p.queue = o.queue AND p.line = o.line AND p.rest = o.rest LIMIT 1) IS NULL
	ON CONFLICT DO NOTHING RETURNING queue, id
) SELECT n FROM offered WHERE (queue, id) NOT IN (SELECT queue COLLATE "default", id COLLATE "default" FROM added)`

// admitAll is [sqlstore.Config.AdmitAll].
const admitAll = `SELECT * FROM (SELECT n,
	(SELECT 1 FROM millrace_inbox i WHERE i.queue = o.queue AND i.id = o.id) IS NOT NULL AS handled,
	(SELECT 1 FROM millrace_parked p WHERE p.queue = o.queue AND p.line = o.line AND p.rest = o.rest LIMIT 1) IS NOT NULL AS held,
	coalesce((SELECT deaths FROM millrace_deaths d WHERE d.queue = o.queue AND d.id = o.id), 0) AS deaths
	FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bytea[], $5::bytea[]) AS o (n, queue, id, line, rest) OFFSET 0
) AS answers WHERE handled OR held OR deaths > 0`

func open(url string, opts []Option) (*store, error) {
	chosen := options{poolSize: 10}
	for _, opt := range opts {
		if err := opt(&chosen); err != nil {
			return nil, err
		}
	}
	server, err := newServer(url, chosen.schema)
	if err != nil {
		return nil, err
	}
	schema, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	pool := func(size int, use role) *sql.DB {
		db := sql.OpenDB(connector{server, use})
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		db.SetConnMaxIdleTime(30 * time.Second)
		return db
	}
	users, origin := pool(chosen.poolSize, forUsers), rand.Text()
	home := &home{pool: users}
	s := &store{locks: newLocks(server, home)}
	s.Store = sqlstore.New(sqlstore.Config{
		Name:    "postgres",
		Dialect: goose.DialectPostgres,
		Schema:  schema,
		Writer: groupcommit.Config{
			DB:       pool(2, forWriting),
			Begin:    "BEGIN ISOLATION LEVEL READ COMMITTED",
			Classify: classify,
			Server: &groupcommit.Server{
				Apart:     users,
				Impatient: "SET LOCAL lock_timeout = 1",
				Patient:   "SET LOCAL lock_timeout = " + lockPatience,
				// Past 64 subtransactions, every snapshot in the server gets slower.
				Savepoints: 56,
			},
		},
		Readers:   pool(4, forReading),
		Pool:      users,
		Exclusive: s.locks.exclusive,
		Serialize: `SELECT pg_advisory_xact_lock(hashtextextended(current_schema(), $1))`,
		Home:      home.quoted,
		AppendAll: `SELECT * FROM millrace_append('` + origin + `', $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		MarkAll:   markAll,
		AdmitAll:  admitAll,
		Eager:     true,
	})
	s.listener = newListener(server, home, origin, s.Store)
	return s, nil
}

// Migrate also starts the listener, since nothing else comes before it.
func (s *store) Migrate(ctx context.Context, modules ...driver.Migrations) error {
	err := s.Store.Migrate(ctx, modules...)
	if err == nil {
		s.listener.start()
	}
	return err
}

func (s *store) close(ctx context.Context) error {
	s.listener.stop()
	defer s.locks.close()
	return s.Close(ctx)
}
