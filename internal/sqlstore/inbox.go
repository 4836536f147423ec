package sqlstore

import (
	"context"
	"database/sql"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/groupcommit"
)

type inbox struct {
	*Store
	queue string
}

// Inbox implements [driver.Store].
func (s *Store) Inbox(queue string) driver.Inbox { return inbox{s, queue} }

const admissionQuery = `SELECT
	EXISTS (SELECT 1 FROM millrace_inbox WHERE queue = $1 AND id = $2),
	EXISTS (SELECT 1 FROM millrace_parked WHERE queue = $1 AND line = $3 AND rest = $4),
	coalesce((SELECT deaths FROM millrace_deaths WHERE queue = $1 AND id = $2), 0)`

func (in inbox) Admit(ctx context.Context, m driver.Message) (a driver.Admission, err error) {
	if in.config.AdmitAll != "" && in.group.Carried(ctx) == nil {
		answered, err := in.inquiries.Do(ctx, inquiry{mark: mark{in.queue, toRef(m.ID), m.Line()}})
		return answered.Admission, err
	}
	line, rest := splitLine(m.Line())
	err = in.one(ctx, admissionQuery, []any{in.queue, toRef(m.ID), line, rest}, &a.Handled, &a.Held, &a.Deaths)
	return a, err
}

func (in inbox) Handle(ctx context.Context, m driver.Message, fn driver.TxFunc) (a driver.Admission, err error) {
	ref := toRef(m.ID)
	admit := func(ctx context.Context, tx driver.Tx) (bool, error) {
		line, rest := splitLine(m.Line())
		// Another connection may empty the line between the two statements.
		for a = (driver.Admission{}); !a.Handled && !a.Held; {
			fresh, err := changed(tx.ExecContext(ctx, `INSERT INTO millrace_inbox (queue, id, time) SELECT $1, $2, $3
				WHERE NOT EXISTS (SELECT 1 FROM millrace_parked WHERE queue = $1 AND line = $4 AND rest = $5) ON CONFLICT DO NOTHING`,
				in.queue, ref, micros(time.Now()), line, rest))
			if err == nil && !fresh {
				err = tx.QueryRowContext(ctx, admissionQuery, in.queue, ref, line, rest).Scan(&a.Handled, &a.Held, &a.Deaths)
			}
			if err != nil || fresh {
				return fresh, err
			}
		}
		return false, nil
	}
	if item := (mark{in.queue, ref, m.Line()}); fn == nil {
		err = in.group.Merged(ctx, in.marks, item, len(item.line), admitThen(admit, nil))
	} else {
		err = in.group.Led(ctx, in.admissions, item, admitThen(admit, fn), func(ctx context.Context, tx *groupcommit.Tx) error {
			a = driver.Admission{} // of an earlier run
			return fn(ctx, tx)
		})
	}
	return a, err
}

func (in inbox) HandleParked(ctx context.Context, m driver.Message, fn driver.TxFunc) (a driver.Admission, err error) {
	work := admitThen(func(ctx context.Context, tx driver.Tx) (bool, error) {
		fresh, err := changed(tx.ExecContext(ctx,
			`INSERT INTO millrace_inbox (queue, id, time) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			in.queue, toRef(m.ID), micros(time.Now())))
		if err != nil {
			return false, err
		}
		a.Handled = !fresh
		return fresh, holds(in).advance(ctx, tx, m)
	}, fn)
	if fn == nil {
		err = in.group.Direct(ctx, work)
	} else {
		err = in.group.Isolated(ctx, work)
	}
	return a, err
}

// admitThen returns the job that runs admit, and then fn if there is one and admit agrees.
func admitThen(admit func(context.Context, driver.Tx) (bool, error), fn driver.TxFunc) groupcommit.Func {
	return func(ctx context.Context, tx *groupcommit.Tx) error {
		steady, cancel := tx.Steady(ctx)
		defer cancel()
		if fresh, err := admit(steady, tx); err != nil || !fresh || fn == nil {
			return err
		}
		return fn(ctx, tx)
	}
}

func (in inbox) Newest(ctx context.Context) (id string, err error) {
	err = in.one(ctx, `SELECT id FROM millrace_inbox WHERE queue = $1 AND id < '1' ORDER BY id DESC LIMIT 1`, []any{in.queue}, &id)
	return id, err
}

func (in inbox) SetDeaths(ctx context.Context, id string, deaths int) error {
	if deaths == 0 {
		return in.exec(ctx, `DELETE FROM millrace_deaths WHERE queue = $1 AND id = $2`, in.queue, toRef(id))
	}
	return in.exec(ctx, `INSERT INTO millrace_deaths (queue, id, deaths) VALUES ($1, $2, $3)
		ON CONFLICT (queue, id) DO UPDATE SET deaths = excluded.deaths`, in.queue, toRef(id), deaths)
}

// Prune walks the primary key, which spares every mark an index on its time.
func (in inbox) Prune(ctx context.Context, before time.Time) (pruned int64, err error) {
	for from := ""; ; {
		var last sql.NullString
		var stale int64
		err := in.one(ctx, `SELECT max(id), count(*) FILTER (WHERE time < $3) FROM
			(SELECT id, time FROM millrace_inbox WHERE queue = $1 AND id > $2 ORDER BY id LIMIT 2000) AS stretch`,
			[]any{in.queue, from, micros(before)}, &last, &stale)
		if err == nil && stale > 0 {
			err = in.exec(ctx, `DELETE FROM millrace_inbox WHERE queue = $1 AND id > $2 AND id <= $3 AND time < $4`,
				in.queue, from, last.String, micros(before))
		}
		if err != nil || !last.Valid {
			return pruned, err
		}
		pruned += stale
		from = last.String
	}
}

// Clear may take long, so it keeps out of the way of other writes where it can.
func (in inbox) Clear(ctx context.Context) error {
	return in.group.Transact(ctx, func(ctx context.Context, tx *groupcommit.Tx) error {
		for _, table := range []string{"millrace_inbox", "millrace_deaths", "millrace_parked"} {
			if _, err := tx.ExecContext(ctx, `DELETE FROM `+table+` WHERE queue = $1`, in.queue); err != nil {
				return err
			}
		}
		return nil
	})
}
