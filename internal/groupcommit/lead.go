package groupcommit

import (
	"context"
	"slices"

	"github.com/millrace/millrace/framework/driver"
)

// Lead does the first step of many isolated jobs in one round trip to a [Server],
// once in a transaction.
type Lead struct {
	// Do takes the step, and returns the indexes of the items that it leaves to their jobs.
	Do func(ctx context.Context, db driver.Tx, items []any) (left []int, err error)
	// Undo takes back the step of a job that has failed, or has not had its turn.
	Undo func(ctx context.Context, db driver.Tx, item any) error
}

// Led is [Group.Isolated] for a job whose first step lead may take, unless it is nil.
// If it has, rest runs in place of whole.
func (g *Group) Led(ctx context.Context, lead *Lead, item any, whole, rest Func) error {
	if g.Carried(ctx) != nil {
		return g.Isolated(ctx, whole)
	}
	return g.submit(g.users, &job{ctx: ctx, fn: whole, isolated: true, lead: lead, item: item, rest: rest})
}

// leadFrom takes the step for first and the jobs that wait behind it, as many as a round
// is likely to have time for. If it fails they each take their own, and it returns an
// error only if the transaction is lost.
func (l *lane) leadFrom(first *job) error {
	lead := first.lead
	if lead == nil || first.alone {
		return nil
	}
	jobs, items := []*job{first}, []any{first.item}
	l.mu.Lock()
	for _, j := range l.waiting {
		if j.lead != lead || len(jobs) >= max(l.capacity, 2) {
			break
		}
		jobs, items = append(jobs, j), append(items, j.item)
	}
	l.mu.Unlock()
	if len(jobs) == 1 {
		return nil
	}
	l.conn.savepoints++
	l.conn.queue("SAVEPOINT lead")
	left, err := lead.Do(context.Background(), l.conn, items)
	for i, j := range jobs {
		if err != nil {
			j.lead = nil
		} else if !slices.Contains(left, i) {
			l.conn.led = append(l.conn.led, j)
		}
	}
	if err != nil {
		_ = l.conn.verdict(err, true) // which keeps its trouble from the next job
		if err := l.conn.control("ROLLBACK TO lead"); err != nil {
			return err
		}
	}
	l.conn.queue("RELEASE lead")
	return nil
}

// takeLed reports whether the step of j has been taken, which is then its to keep or undo.
func (c *connection) takeLed(j *job) bool {
	i := slices.Index(c.led, j)
	if i >= 0 {
		c.led = slices.Delete(c.led, i, i+1)
	}
	return i >= 0
}

func (c *connection) undo(jobs ...*job) error {
	for _, j := range jobs {
		if err := j.lead.Undo(context.Background(), c, j.item); err != nil {
			return err
		}
	}
	return nil
}
