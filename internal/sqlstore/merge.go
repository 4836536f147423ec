package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/groupcommit"
)

// appendMerger returns the merger for [Config.AppendAll], whose items are appends.
func (s *Store) appendMerger() *groupcommit.Merger {
	type stream struct{ aggregate, key string }
	return &groupcommit.Merger{Signal: &s.appended, Run: func(ctx context.Context, db driver.Tx, items []any) ([]int, error) {
		var (
			left                                      []int
			appends, follows, versions, times         []int64
			aggregates, ids, topics, types, keys, hdr []string
			bodies, natives                           [][]byte
		)
		extended := map[stream]bool{}
		for i, item := range items {
			batch := item.(driver.Append)
			if first := batch.Messages[0]; first.Version > 0 {
				if extended[stream{batch.Aggregate, first.Key}] {
					left = append(left, i)
					continue
				}
				extended[stream{batch.Aggregate, first.Key}] = true
			}
			for _, m := range batch.Messages {
				appends, follows = append(appends, int64(i)), append(follows, batch.Messages[0].Version-1)
				aggregates, ids, topics = append(aggregates, batch.Aggregate), append(ids, toText(m.ID)), append(topics, toText(m.Topic))
				types, keys, hdr = append(types, toText(m.Type)), append(keys, toText(m.Key)), append(hdr, encodeHeaders(m.Headers))
				versions, times = append(versions, m.Version), append(times, micros(m.Time))
				bodies, natives = append(bodies, m.Body), append(natives, m.Native)
			}
		}
		return queryLeft(ctx, db, left, s.config.AppendAll,
			appends, follows, aggregates, ids, topics, types, keys, versions, times, hdr, bodies, natives)
	}}
}

// mark is a message of a queue, as the inbox knows it.
type mark struct{ queue, ref, line string }

// markMerger returns the merger for [Config.MarkAll], whose items are marks.
func (s *Store) markMerger() *groupcommit.Merger {
	return &groupcommit.Merger{Run: func(ctx context.Context, db driver.Tx, items []any) ([]int, error) {
		var left []int
		var columns markColumns
		seen := make(map[mark]bool, len(items))
		for i, item := range items {
			m := item.(mark)
			if id := (mark{queue: m.queue, ref: m.ref}); seen[id] {
				left = append(left, i)
			} else {
				seen[id] = true
				columns.add(i, m)
			}
		}
		return queryLeft(ctx, db, left, s.config.MarkAll, append(columns.args(), micros(time.Now()))...)
	}}
}

// markColumns are the arrays that [Config.MarkAll] and [Config.AdmitAll] take.
type markColumns struct {
	indexes      []int64
	queues, refs []string
	lines, rests [][]byte
}

func (c *markColumns) add(index int, m mark) {
	line, rest := splitLine(m.line)
	c.indexes, c.queues, c.refs = append(c.indexes, int64(index)), append(c.queues, m.queue), append(c.refs, m.ref)
	c.lines, c.rests = append(c.lines, line), append(c.rests, rest)
}

func (c *markColumns) args() []any { return []any{c.indexes, c.queues, c.refs, c.lines, c.rests} }

// inquiry is a call to [driver.Inbox.Admit], and its answer.
type inquiry struct {
	mark
	driver.Admission
}

func (s *Store) admitAll(inquiries []*inquiry) error {
	var columns markColumns
	for i, q := range inquiries {
		columns.add(i, q.mark)
	}
	return s.each(context.Background(), s.config.AdmitAll, columns.args(), func(rows *sql.Rows) error {
		var index int
		var a driver.Admission
		err := rows.Scan(&index, &a.Handled, &a.Held, &a.Deaths)
		inquiries[index].Admission = a
		return err
	})
}

func unmark(ctx context.Context, db driver.Tx, item any) error {
	m := item.(mark)
	_, err := db.ExecContext(ctx, `DELETE FROM millrace_inbox WHERE queue = $1 AND id = $2`, m.queue, m.ref)
	return err
}

// queryLeft adds the indexes that a statement returns to left.
func queryLeft(ctx context.Context, db driver.Tx, left []int, query string, args ...any) ([]int, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var index int
		if err := rows.Scan(&index); err != nil {
			return nil, err
		}
		left = append(left, index)
	}
	return left, rows.Err()
}
