package driver

import (
	"context"
	"database/sql"
	"io/fs"
	"time"
)

// Store is the database of one service. A write that returns nil is durable.
type Store interface {
	Database
	Log
	Registry
	Timetable

	// Inbox returns the record of what a subscription's queue has handled.
	Inbox(queue string) Inbox
	// Holds returns the messages that a subscription's queue has set aside.
	Holds(queue string) Holds
	// Shelf returns a named list of messages, for a transport without a broker.
	Shelf(name string) Shelf
	// Records returns the records of one kind.
	Records(kind string) Records
}

// Tx runs SQL. It is the method set that *sql.Tx, *sql.DB and sqlc share.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// TxFunc is work inside a transaction. Its context carries the transaction,
// and store calls made with that context join it.
type TxFunc func(ctx context.Context, tx Tx) error

// Migrations are one module's goose SQL files. They are in the folder of Files that
// is named for the store, such as postgres, or else at its root.
type Migrations struct {
	Module string
	Files  fs.FS
}

// Database is the part of a store that users' own tables live in.
type Database interface {
	// Migrate brings the store's own tables up to date, then those of modules.
	// It comes before any other call, and is safe when processes start together.
	Migrate(ctx context.Context, modules ...Migrations) error

	// Transact commits what fn does if it returns nil, and undoes it otherwise.
	// A panic in fn is undone too, and raised again in the caller.
	Transact(ctx context.Context, fn TxFunc) error

	// Querier returns the transaction that ctx carries, or else [Database.Pool].
	Querier(ctx context.Context) Tx

	// Pool returns the connections for users' queries.
	Pool() *sql.DB

	// Exclusive waits until nobody else who uses the database holds name, and
	// runs fn. The death of a process frees its names. The context of fn ends if
	// the hold is lost.
	Exclusive(ctx context.Context, name string, fn func(context.Context) error) error

	// Serialize makes the transaction that ctx carries wait for every other that has
	// called it with the same name, and makes later ones wait for this one.
	Serialize(ctx context.Context, name string) error

	// Ping reports whether the database can be reached.
	Ping(ctx context.Context) error
}

// Append is a batch of events that are logged together or not at all.
type Append struct {
	// Aggregate is the kind of stream that the messages extend, or empty for
	// plain events. The messages of a stream share their key, and their versions
	// count on from the stream's last.
	Aggregate string
	Messages  []Message
}

// Entry is a message with its number in a log or on a shelf.
type Entry struct {
	Position int64
	Message  Message
}

// Page is a stretch of the log.
type Page struct {
	Entries []Entry
	// Through is the last position that was looked at, of any topic.
	Through int64
	// More is true if the log went on past Through.
	More bool
}

// Log is the event log, which is also the outbox. Positions follow commit
// order: once a reader has seen a position, no lower one appears.
type Log interface {
	// Append logs a batch, inside tx unless that is nil. It returns [ErrConflict]
	// if the first version does not follow the stream's last.
	Append(ctx context.Context, tx Tx, batch Append) error

	// LogID returns the name that tells this log from all others. It is made with
	// the store's tables, and has only letters and digits.
	LogID(ctx context.Context) (string, error)

	// Load calls visit for each event of a stream after a version, in order. An
	// error from visit ends it, and is returned.
	Load(ctx context.Context, aggregate, key string, after int64, visit func(Message) error) error

	// Read returns a bounded page of the events after a position. An empty topic
	// means all of them.
	Read(ctx context.Context, topic string, after int64) (Page, error)

	// Stream returns a bounded page of the events of all aggregates with a key, from the
	// version before the given one backwards.
	Stream(ctx context.Context, key string, before int64) ([]Entry, error)

	// Latest returns a bounded page of the log, from the position before the given one backwards.
	Latest(ctx context.Context, before int64) ([]Entry, error)

	// Count returns the number of events after a position, by topic as Read. It may
	// estimate a number over [ExactCount], so that its time does not grow with the log.
	Count(ctx context.Context, topic string, after int64) (int64, error)

	// Last returns a topic's last event at or before a position, or the zero Mark.
	Last(ctx context.Context, topic string, through int64) (Mark, error)

	// Head returns the last position, or 0 for an empty log.
	Head(ctx context.Context) (int64, error)

	// Appended returns a channel that closes when an append next commits. It may
	// miss the appends of other processes, so readers also poll.
	Appended() <-chan struct{}

	// PollEvery is how often they do.
	PollEvery() time.Duration

	// Cursors returns the saved positions of all readers, by name.
	Cursors(ctx context.Context) (map[string]int64, error)

	// StartCursor saves a reader's position unless it has one, and returns the
	// position that it has afterwards.
	StartCursor(ctx context.Context, name string, position int64) (int64, error)

	// SaveCursor saves a reader's position.
	SaveCursor(ctx context.Context, name string, position int64) error

	// RemoveCursor forgets a reader.
	RemoveCursor(ctx context.Context, name string) error
}

// ExactCount is the number of events up to which [Log.Count] is exact.
const ExactCount = 20_000
