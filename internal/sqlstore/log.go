package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/pressly/goose/v3"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/groupcommit"
)

const eventsTable = "millrace_events"

// Append implements [driver.Log].
func (s *Store) Append(ctx context.Context, tx driver.Tx, batch driver.Append) error {
	if len(batch.Messages) == 0 {
		return nil
	}
	write := func(ctx context.Context, tx *groupcommit.Tx) error {
		tx.FireOnCommit(&s.appended)
		return appendIn(ctx, tx, eventsTable, batch)
	}
	switch tx := tx.(type) {
	case nil:
		if s.appends == nil {
			return s.group.Direct(ctx, write)
		}
		// The merger may still read the batch after a caller has given up.
		size, kept := 0, driver.Append{Aggregate: batch.Aggregate, Messages: slices.Clone(batch.Messages)}
		for _, m := range batch.Messages {
			size += len(m.Body)
		}
		return s.group.Merged(ctx, s.appends, kept, size, write)
	case *groupcommit.Tx:
		return tx.Direct(ctx, write)
	default:
		table := eventsTable
		if s.config.Home != nil { // a user's own connection may look in another schema
			home, err := s.config.Home(ctx, false)
			if err != nil {
				return err
			}
			table = home + "." + table
		}
		return s.config.Writer.Classify(appendIn(ctx, tx, table, batch))
	}
}

func appendIn(ctx context.Context, tx driver.Tx, table string, batch driver.Append) error {
	first := batch.Messages[0]
	conflict := func() error {
		return groupcommit.Refusal(fmt.Errorf("%w: %s %q is not at version %d",
			driver.ErrConflict, batch.Aggregate, first.Key, first.Version-1))
	}
	if first.Version > 1 {
		var follows bool
		err := tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM `+table+`
			WHERE aggregate = $1 AND key = $2 AND version = $3 AND version > 0)`,
			batch.Aggregate, toText(first.Key), first.Version-1).Scan(&follows)
		if err != nil {
			return err
		}
		if !follows {
			return conflict()
		}
	}
	for _, m := range batch.Messages {
		result, err := tx.ExecContext(ctx, `INSERT INTO `+table+` (`+messageColumns+`, aggregate)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT DO NOTHING`,
			messageValues(m, batch.Aggregate)...)
		// A stream has no gaps, so only the first of a batch can be taken. Asking costs
		// a server a round trip.
		added := true
		if m.Version > 0 && m.Version == first.Version {
			added, err = changed(result, err)
		}
		if err != nil {
			return err
		}
		if !added {
			return conflict()
		}
	}
	return nil
}

func changed(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// LogID implements [driver.Log].
func (s *Store) LogID(ctx context.Context) (id string, err error) {
	err = s.one(ctx, `SELECT id FROM millrace_identity`, nil, &id)
	return id, err
}

// Load implements [driver.Log].
func (s *Store) Load(ctx context.Context, aggregate, key string, after int64, visit func(driver.Message) error) error {
	scan := messageScanner()
	// SQLite seeks by the first lower bound. The second lets the partial index be used.
	return s.each(ctx, `SELECT `+messageColumns+` FROM millrace_events
		WHERE aggregate = $1 AND key = $2 AND version > $3 AND version > 0 ORDER BY version`,
		[]any{aggregate, toText(key), after}, func(rows *sql.Rows) error {
			m, err := scan(rows)
			if err != nil {
				return err
			}
			return visit(m)
		})
}

// Read implements [driver.Log].
func (s *Store) Read(ctx context.Context, topic string, after int64) (driver.Page, error) {
	head, err := s.Head(ctx)
	if err != nil || head <= after {
		return driver.Page{Through: after}, err
	}
	var page driver.Page
	where, order, args := s.stretch(topic, after, head)
	err = s.each(ctx, s.pageQuery(`FROM millrace_events WHERE `+where+` ORDER BY `+order), args, collectEntries(&page.Entries, &page.More))
	if page.Through = head; page.More {
		page.Through = page.Entries[len(page.Entries)-1].Position
		page.More = page.Through < head
	}
	return page, err
}

// Stream implements [driver.Log].
func (s *Store) Stream(ctx context.Context, key string, before int64) ([]driver.Entry, error) {
	return s.page(ctx, `FROM millrace_events WHERE key = $1 AND version > 0 AND version < $2 ORDER BY version DESC`, toText(key), before)
}

// Latest implements [driver.Log].
func (s *Store) Latest(ctx context.Context, before int64) ([]driver.Entry, error) {
	return s.page(ctx, `FROM millrace_events WHERE position < $1 ORDER BY position DESC`, before)
}

// ofTopic selects the events of topic $3 after position $1 and up to $2.
func (s *Store) ofTopic() string {
	if s.config.Dialect == goose.DialectSQLite3 { // which would scan the topic for a comparison of rows
		return `topic = $3 AND position > $1 AND position <= $2`
	}
	// Only the index by topic serves a comparison of rows, so no plan looks for a rare
	// topic through the whole log. An event has no position until it commits.
	return `(topic, position) > ($3, $1) AND (topic, position) <= ($3, $2) AND position IS NOT NULL`
}

// stretch returns the condition for some events of a topic, or of all, and their order.
func (s *Store) stretch(topic string, after, through int64) (where, order string, args []any) {
	if topic == "" {
		return `position > $1 AND position <= $2`, `position`, []any{after, through}
	}
	return s.ofTopic(), `topic, position`, []any{after, through, toText(topic)}
}

// Count implements [driver.Log]. Past the exact part, it takes the topic to go on
// as densely up to its last event.
func (s *Store) Count(ctx context.Context, topic string, after int64) (n int64, err error) {
	var first, reached int64
	where, order, args := s.stretch(topic, after, math.MaxInt64)
	err = s.one(ctx, `SELECT count(*), coalesce(min(position), 0), coalesce(max(position), 0) FROM (SELECT position FROM millrace_events
		WHERE `+where+` ORDER BY `+order+` LIMIT `+strconv.Itoa(driver.ExactCount)+`) AS counted`, args, &n, &first, &reached)
	if err != nil || n < driver.ExactCount {
		return n, err
	}
	var last driver.Mark
	if topic == "" {
		last.Position, err = s.Head(ctx)
	} else {
		last, err = s.Last(ctx, topic, math.MaxInt64)
	}
	return n + int64(math.Ceil(float64(last.Position-reached)*float64(n-1)/float64(reached-first))), err
}

// Last implements [driver.Log].
func (s *Store) Last(ctx context.Context, topic string, through int64) (last driver.Mark, err error) {
	var at int64
	err = s.one(ctx, `SELECT position, time FROM millrace_events WHERE `+s.ofTopic()+`
		ORDER BY topic DESC, position DESC LIMIT 1`, []any{0, through, toText(topic)}, &last.Position, &at)
	last.Time = fromMicros(at)
	return last, err
}

// Head implements [driver.Log].
func (s *Store) Head(ctx context.Context) (head int64, err error) {
	err = s.one(ctx, `SELECT coalesce(max(position), 0) FROM millrace_events`, nil, &head)
	return head, err
}

// Appended implements [driver.Log].
func (s *Store) Appended() <-chan struct{} { return s.appended.Next() }

// PollEvery implements [driver.Log]. A server announces appends, so there it is only a safety net.
func (s *Store) PollEvery() time.Duration {
	if s.config.Writer.Server != nil {
		return time.Second
	}
	return 200 * time.Millisecond
}

// Cursors implements [driver.Log].
func (s *Store) Cursors(ctx context.Context) (map[string]int64, error) {
	cursors := map[string]int64{}
	err := s.each(ctx, `SELECT name, position FROM millrace_cursors`, nil, func(rows *sql.Rows) error {
		var name string
		var position int64
		err := rows.Scan(&name, &position)
		cursors[name] = position
		return err
	})
	return cursors, err
}

// StartCursor implements [driver.Log].
func (s *Store) StartCursor(ctx context.Context, name string, position int64) (int64, error) {
	err := s.exec(ctx, `INSERT INTO millrace_cursors (name, position) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		name, position)
	if err == nil {
		err = s.one(ctx, `SELECT position FROM millrace_cursors WHERE name = $1`, []any{name}, &position)
	}
	return position, err
}

// SaveCursor implements [driver.Log].
func (s *Store) SaveCursor(ctx context.Context, name string, position int64) error {
	return s.exec(ctx, `INSERT INTO millrace_cursors (name, position) VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET position = excluded.position`, name, position)
}

// RemoveCursor implements [driver.Log].
func (s *Store) RemoveCursor(ctx context.Context, name string) error {
	return s.exec(ctx, `DELETE FROM millrace_cursors WHERE name = $1`, name)
}
