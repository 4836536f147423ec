package sqlstore

import (
	"context"
	"database/sql"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/groupcommit"
)

// holds keeps a line's messages in position order. The first has a
// [driver.State]; the others have state 0. Due is 0 unless something is due.
type holds struct {
	*Store
	queue string
}

// isHead selects the first message of a queue's line.
const isHead = `queue = $1 AND line = $2 AND rest = $3 AND state > 0`

// Holds implements [driver.Store].
func (s *Store) Holds(queue string) driver.Holds { return holds{s, queue} }

func (h holds) Park(ctx context.Context, m driver.Message) error {
	return h.put(ctx, driver.Head{Message: m, State: driver.Scheduled, Due: clock.From(ctx).Now()}, false)
}

func (h holds) SetHead(ctx context.Context, head driver.Head) error { return h.put(ctx, head, true) }

func (h holds) put(ctx context.Context, head driver.Head, replace bool) error {
	m, ref := head.Message, toRef(head.Message.ID)
	line, rest := splitLine(m.Line())
	return h.group.Direct(ctx, func(ctx context.Context, tx *groupcommit.Tx) error {
		if err := h.lock(ctx, tx, m); err != nil {
			return err
		}
		var first sql.NullString
		var handled bool
		err := tx.QueryRowContext(ctx, `SELECT (SELECT ref FROM millrace_parked WHERE `+isHead+`),
			EXISTS (SELECT 1 FROM millrace_inbox WHERE queue = $1 AND id = $4)`, h.queue, line, rest, ref).Scan(&first, &handled)
		state, due := head.State, micros(head.Due)
		switch {
		case err != nil || handled:
			return err
		case !first.Valid:
		case first.String == ref && replace:
			_, err = tx.ExecContext(ctx, `UPDATE millrace_parked SET (`+messageColumns+`, state, due) =
				($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) WHERE queue = $12 AND ref = $13`,
				messageValues(m, int(state), due, h.queue, ref)...)
			return err
		default:
			state, due = 0, 0
		}
		_, err = tx.ExecContext(ctx, `INSERT INTO millrace_parked (`+messageColumns+`, state, due, queue, ref, line, rest, hash)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16) ON CONFLICT DO NOTHING`,
			messageValues(m, int(state), due, h.queue, ref, line, rest, int64(driver.Hash(m.Line())))...)
		return err
	})
}

// lock keeps other transactions from changing the line of m.
func (h holds) lock(ctx context.Context, tx driver.Tx, m driver.Message) error {
	return h.serialize(ctx, tx, "line/"+h.queue+"/"+m.Line())
}

// advance takes m out of its line, and schedules the message that is then first.
func (h holds) advance(ctx context.Context, tx driver.Tx, m driver.Message) error {
	if err := h.lock(ctx, tx, m); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `DELETE FROM millrace_parked WHERE queue = $1 AND ref = $2`, h.queue, toRef(m.ID))
	if err != nil {
		return err
	}
	line, rest := splitLine(m.Line())
	_, err = tx.ExecContext(ctx, `UPDATE millrace_parked SET state = $1, due = $2 WHERE state = 0
		AND position = (SELECT position FROM millrace_parked WHERE queue = $3 AND line = $4 AND rest = $5 ORDER BY position LIMIT 1)`,
		int(driver.Scheduled), micros(clock.From(ctx).Now()), h.queue, line, rest)
	return err
}

func (h holds) MarkPoisoned(ctx context.Context, head driver.Head) error {
	return h.exec(ctx, `UPDATE millrace_parked SET state = $1, due = 0 WHERE queue = $2 AND ref = $3 AND state = $4 AND due = $5`,
		int(driver.Poisoned), h.queue, toRef(head.Message.ID), int(driver.Condemned), micros(head.Due))
}

func (h holds) Upcoming(ctx context.Context, part driver.Part, state driver.State, limit int) (slots []driver.Slot, err error) {
	err = h.each(ctx, `SELECT position, line, rest, due FROM millrace_parked
		WHERE queue = $1 AND state = $2 AND due > 0 AND hash % $3 = $4 ORDER BY due LIMIT $5`,
		[]any{h.queue, int(state), max(part.Of, 1), part.Index, limit}, collectSlots(&slots))
	return slots, err
}

func (h holds) First(ctx context.Context, name string) (head driver.Head, found bool, err error) {
	line, rest := splitLine(name)
	err = h.each(ctx, `SELECT `+messageColumns+`, state, due FROM millrace_parked WHERE `+isHead,
		[]any{h.queue, line, rest}, func(rows *sql.Rows) (err error) {
			found = true
			head, err = scanHead(rows)
			return err
		})
	return head, found, err
}

func (h holds) Has(ctx context.Context, id string) (found bool, err error) {
	err = h.one(ctx, `SELECT EXISTS (SELECT 1 FROM millrace_parked WHERE queue = $1 AND ref = $2)`, []any{h.queue, toRef(id)}, &found)
	return found, err
}

func (h holds) Behind(ctx context.Context, name string) ([]driver.Entry, error) {
	line, rest := splitLine(name)
	return h.page(ctx, `FROM millrace_parked WHERE queue = $1 AND line = $2 AND rest = $3 AND state = 0 ORDER BY position`, h.queue, line, rest)
}

func scanHead(rows *sql.Rows, more ...any) (head driver.Head, err error) {
	var due int64
	head.Message, err = scanMessage(rows, append([]any{&head.State, &due}, more...)...)
	head.Due = fromMicros(due)
	return head, err
}

func (h holds) List(ctx context.Context, from string, limit int) (list []driver.Hold, err error) {
	line, rest := splitLine(from)
	err = h.each(ctx, `SELECT id, topic, type, key, version, time, headers, NULL, NULL, state, due,
			(SELECT count(*) - 1 FROM millrace_parked WHERE queue = $1 AND line = head.line AND rest = head.rest)
		FROM millrace_parked AS head WHERE queue = $1 AND state > 0 AND line >= $2 AND (line > $2 OR rest >= $3)
		ORDER BY line, rest LIMIT $4`,
		[]any{h.queue, line, rest, limit}, func(rows *sql.Rows) (err error) {
			var hold driver.Hold
			hold.Head, err = scanHead(rows, &hold.Behind)
			list = append(list, hold)
			return err
		})
	return list, err
}

func (h holds) Count(ctx context.Context) (counts driver.HoldCounts, err error) {
	err = h.one(ctx, `SELECT count(*) FILTER (WHERE state = $2), count(*) FILTER (WHERE state > $2),
		count(*) FILTER (WHERE state = 0) FROM millrace_parked WHERE queue = $1`,
		[]any{h.queue, int(driver.Scheduled)}, &counts.Scheduled, &counts.Poisoned, &counts.Behind)
	return counts, err
}
