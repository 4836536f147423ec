// Package sqlstore owns the SQL of a [driver.Store]. A store plugin adds the
// connections, the table definitions and what else its database does its own way.
package sqlstore

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"io/fs"
	"sync"

	"github.com/pressly/goose/v3"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/gather"
	"github.com/millrace/millrace/internal/groupcommit"
	"github.com/millrace/millrace/internal/wake"
)

// Config is what a plugin brings.
type Config struct {
	// Name is that of the folder in which a module keeps its migrations for this store.
	Name    string
	Dialect goose.Dialect
	// Schema holds the migrations of the store's own tables.
	Schema fs.FS
	// Writer configures the connection that all writes share.
	Writer groupcommit.Config
	// Readers serves the store's queries and Pool those of users, so that neither
	// can starve the other.
	Readers, Pool *sql.DB
	// Exclusive implements [driver.Database.Exclusive].
	Exclusive func(ctx context.Context, name string, fn func(context.Context) error) error

	// The rest is for a database server, and may be left out.

	// Serialize is the statement that locks the number $1 until its transaction ends.
	Serialize string
	// Home returns the quoted schema of the tables, which it creates if asked to.
	Home func(ctx context.Context, create bool) (string, error)
	// AppendAll is a query that logs many appends. It takes an array for each of: the
	// event's append, the version that this follows or -1, the aggregate, and the
	// columns of a message. It returns the appends that it leaves out.
	AppendAll string
	// MarkAll is a query that marks many messages as handled. It takes an array for
	// each of: a number, the queue, the id, the line and its rest; and then the time.
	// It returns the numbers of those that are handled already or held.
	MarkAll string
	// AdmitAll is a query that looks many messages up. It takes the arrays of MarkAll, and
	// returns the number and the admission of each that is handled, held or has deaths.
	AdmitAll string
	// Eager means that a query sends all its rows, however few are read.
	Eager bool
}

// Store implements [driver.Store].
type Store struct {
	config    Config
	group     *groupcommit.Group
	appended  wake.Signal
	scheduled wake.Signal
	queries   sync.Map // SQL text to *sql.Stmt on Readers

	appends, marks *groupcommit.Merger // nil without their statements
	admissions     *groupcommit.Lead   // likewise
	inquiries      gather.Gatherer[inquiry]
}

var _ driver.Store = (*Store)(nil)

// New returns a store that owns the connections in config.
func New(config Config) *Store {
	s := &Store{config: config, group: groupcommit.New(config.Writer)}
	if config.AppendAll != "" {
		s.appends = s.appendMerger()
	}
	s.inquiries.Runs, s.inquiries.Run = 1, s.admitAll
	if config.MarkAll != "" {
		s.marks = s.markMerger()
		s.admissions = &groupcommit.Lead{Do: s.marks.Run, Undo: unmark}
	}
	return s
}

// Close finishes the writes that wait, and closes the connections.
func (s *Store) Close(ctx context.Context) error {
	if err := s.group.Close(ctx); err != nil {
		return err
	}
	defer s.inquiries.Wait()
	return errors.Join(s.config.Readers.Close(), s.config.Pool.Close(), s.config.Writer.DB.Close())
}

// Transact implements [driver.Database].
func (s *Store) Transact(ctx context.Context, fn driver.TxFunc) error {
	return s.group.Transact(ctx, func(ctx context.Context, tx *groupcommit.Tx) error { return fn(ctx, tx) })
}

// Querier implements [driver.Database].
func (s *Store) Querier(ctx context.Context) driver.Tx {
	if tx := s.group.Carried(ctx); tx != nil {
		return tx
	}
	return s.config.Pool
}

// Pool implements [driver.Database].
func (s *Store) Pool() *sql.DB { return s.config.Pool }

// Exclusive implements [driver.Database].
func (s *Store) Exclusive(ctx context.Context, name string, fn func(context.Context) error) error {
	return s.config.Exclusive(ctx, name, fn)
}

// Serialize implements [driver.Database].
func (s *Store) Serialize(ctx context.Context, name string) error {
	tx := s.group.Carried(ctx)
	if tx == nil {
		return sql.ErrTxDone
	}
	return s.serialize(ctx, tx, name)
}

func (s *Store) serialize(ctx context.Context, tx driver.Tx, name string) (err error) {
	if s.config.Serialize != "" {
		_, err = tx.ExecContext(ctx, s.config.Serialize, LockKey(name))
	}
	return err
}

// LockKey returns the number that stands for a name. Processes of different builds
// share locks, so it never changes.
func LockKey(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(sum[:]))
}

// Signals returns what [Store.Appended] and [Store.Scheduled] wait for, so that a
// plugin can pass on the commits of other processes.
func (s *Store) Signals() (appended, scheduled *wake.Signal) { return &s.appended, &s.scheduled }

// Ping implements [driver.Database].
func (s *Store) Ping(ctx context.Context) error {
	return s.config.Writer.Classify(s.config.Readers.PingContext(ctx))
}

// exec commits one statement.
func (s *Store) exec(ctx context.Context, query string, args ...any) error {
	return s.group.Direct(ctx, func(ctx context.Context, tx *groupcommit.Tx) error {
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	})
}

// errEnough ends a scan early without an error.
var errEnough = errors.New("enough rows")

// each calls visit for every row of a query, inside the transaction that ctx
// carries if there is one.
func (s *Store) each(ctx context.Context, query string, args []any, visit func(*sql.Rows) error) error {
	rows, err := s.query(ctx, query, args)
	if err != nil {
		return s.config.Writer.Classify(err)
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := visit(rows); errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return s.config.Writer.Classify(rows.Err())
}

// one scans the row of a query that has at most one.
func (s *Store) one(ctx context.Context, query string, args []any, into ...any) error {
	return s.each(ctx, query, args, func(rows *sql.Rows) error { return rows.Scan(into...) })
}

func (s *Store) query(ctx context.Context, query string, args []any) (*sql.Rows, error) {
	if tx := s.group.Carried(ctx); tx != nil {
		return tx.QueryContext(ctx, query, args...)
	}
	if s.config.Writer.Server != nil { // whose connections cache their statements
		return s.config.Readers.QueryContext(ctx, query, args...)
	}
	cached, ok := s.queries.Load(query)
	if !ok {
		stmt, err := s.config.Readers.PrepareContext(ctx, query) // closes with the pool
		if err != nil {
			return nil, err
		}
		cached, _ = s.queries.LoadOrStore(query, stmt)
	}
	return cached.(*sql.Stmt).QueryContext(ctx, args...)
}
