package sqlstore

import (
	"context"

	"github.com/millrace/millrace/internal/groupcommit"
	"github.com/millrace/millrace/internal/progress"
)

// labelled is a table whose rows belong to a queue: its name, the column that says which,
// and the column that tells that queue's rows apart.
type labelled struct{ table, label, key string }

// Relabel implements [driver.Registry].
func (s *Store) Relabel(ctx context.Context, from, to string) error {
	for _, t := range []labelled{
		{"millrace_inbox", "queue", "id"}, {"millrace_deaths", "queue", "id"},
		{"millrace_parked", "queue", "ref"}, {"millrace_shelved", "shelf", "position"},
	} {
		some := ` WHERE ` + t.label + ` = $1 AND ` + t.key + ` IN (SELECT ` + t.key + ` FROM ` + t.table + ` WHERE ` + t.label + ` = $1 LIMIT 2000)`
		query, args := `DELETE FROM `+t.table+some, []any{from}
		if to != "" {
			query, args = `UPDATE `+t.table+` SET `+t.label+` = $2`+some, []any{from, to}
		}
		for rows := int64(1); rows > 0; progress.Add(ctx, int(rows)) {
			err := s.group.Direct(ctx, func(ctx context.Context, tx *groupcommit.Tx) error {
				result, err := tx.ExecContext(ctx, query, args...)
				if err == nil {
					rows, err = result.RowsAffected()
				}
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// Unregister implements [driver.Registry].
func (s *Store) Unregister(ctx context.Context, queue string) error {
	return s.exec(ctx, `DELETE FROM millrace_subscriptions WHERE queue = $1`, queue)
}
