package driver

import (
	"context"
	"strings"
	"time"
)

// Admission says whether a message may run.
type Admission struct {
	// Handled means that the inbox has the message's id.
	Handled bool
	// Held means that the message's line has parked messages.
	Held bool
	// Deaths is the figure last given to [Inbox.SetDeaths].
	Deaths int
}

// SortsByTime reports whether an id looks like those that Millrace makes: UUIDs of version
// 7, which start with a zero for five centuries to come.
func SortsByTime(id string) bool {
	return len(id) == 36 && id[0] == '0' && id[14] == '7' && strings.Trim(id, "0123456789abcdef-") == ""
}

// Inbox is the record of what one subscription has handled.
type Inbox interface {
	// Admit looks a message up and changes nothing.
	Admit(ctx context.Context, m Message) (Admission, error)

	// Handle runs fn, which may be nil, and marks m handled, in one transaction.
	// If m is handled already, or its line is held, it does neither and says so.
	Handle(ctx context.Context, m Message, fn TxFunc) (Admission, error)

	// HandleParked is Handle for the head of a held line. The same transaction
	// takes m out of its line and makes the next message due.
	HandleParked(ctx context.Context, m Message, fn TxFunc) (Admission, error)

	// Newest returns a text that is no less than any id in the inbox which [SortsByTime].
	Newest(ctx context.Context) (string, error)

	// SetDeaths records how many processes will have died running a message if
	// this one does. Zero forgets the message.
	SetDeaths(ctx context.Context, id string, deaths int) error

	// Prune forgets the messages handled before a time, in short transactions.
	Prune(ctx context.Context, before time.Time) (int64, error)

	// Clear forgets every message, those in the subscription's holds included.
	Clear(ctx context.Context) error
}

// State is where the head of a held line stands.
type State int

// The values are stored, so they never change.
const (
	// Scheduled runs when it is due.
	Scheduled State = 1
	// Condemned has failed for good, and is due to go to the poison queue.
	Condemned State = 2
	// Poisoned is in the poison queue. Its line waits for an operator.
	Poisoned State = 3
)

// Head is the first message of a held line.
type Head struct {
	Message Message
	State   State
	Due     time.Time // zero when poisoned
}

// Hold is a held line.
type Hold struct {
	Head
	// Behind is the number of messages that wait for the head.
	Behind int64
}

// Slot names a stored message and says when it is due. On a [Shelf] it has no line.
type Slot struct {
	Position int64
	Line     string
	Due      time.Time
}

// HoldCounts sums up the holds of a subscription.
type HoldCounts struct {
	Scheduled int64 // heads that will run again by themselves
	Poisoned  int64 // heads that will not
	Behind    int64
}

// Holds keeps the messages of failing keys, each line in arrival order.
type Holds interface {
	// Park puts m at the end of its line, unless it is there already or the inbox has
	// it. The first message of a line is due at once.
	Park(ctx context.Context, m Message) error

	// SetHead stores head if its line is empty or has the same message first.
	// Otherwise it parks the message. It does nothing if the inbox has the message.
	SetHead(ctx context.Context, head Head) error

	// MarkPoisoned makes a condemned head poisoned, unless it has been set anew since
	// it was read.
	MarkPoisoned(ctx context.Context, head Head) error

	// Upcoming returns a part's scheduled or condemned heads, soonest first.
	Upcoming(ctx context.Context, part Part, state State, limit int) ([]Slot, error)

	// List returns held lines in the order of their names, starting with the
	// first that is not less than from. The heads' bodies are left out.
	List(ctx context.Context, from string, limit int) ([]Hold, error)

	// First returns the head of a line, and false if the line is not held.
	First(ctx context.Context, line string) (Head, bool, error)

	// Has reports whether a message is in a line, as its head or behind it.
	Has(ctx context.Context, id string) (bool, error)

	// Behind returns a bounded page of the first messages that wait for a line's head.
	Behind(ctx context.Context, line string) ([]Entry, error)

	Count(ctx context.Context) (HoldCounts, error)
}

// Shelf is a durable list of messages, each with a due time.
type Shelf interface {
	Put(ctx context.Context, due time.Time, messages ...Message) error
	// Upcoming returns the messages that are due soonest.
	Upcoming(ctx context.Context, limit int) ([]Slot, error)
	// At returns the message at a position, and false if it is gone.
	At(ctx context.Context, position int64) (Message, bool, error)
	// Read returns a bounded page of the messages after a position, in the order
	// in which they were put.
	Read(ctx context.Context, after int64) ([]Entry, error)
	Remove(ctx context.Context, positions ...int64) error
	Count(ctx context.Context) (int64, error)
}
