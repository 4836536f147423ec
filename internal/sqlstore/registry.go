package sqlstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"

	"github.com/millrace/millrace/framework/driver"
)

// Register implements [driver.Registry].
func (s *Store) Register(ctx context.Context, r driver.Registration) error {
	sub := r.Subscription
	layout, err := json.Marshal(sub.Layout)
	if err != nil {
		return err
	}
	return s.exec(ctx, `INSERT INTO millrace_subscriptions
		(queue, topic, name, ordered, partitions, projection, created, through, paused, rebuilds, skips, layout)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $7, FALSE, 0, 0, $8) ON CONFLICT (queue) DO UPDATE
		SET (topic, name, ordered, partitions, projection, layout) = ($2, $3, $4, $5, $6, $8)`,
		sub.Queue(), sub.Topic, sub.Name, sub.Ordered, r.Partitions, r.Projection, micros(time.Now()), string(layout))
}

// Registrations implements [driver.Registry].
func (s *Store) Registrations(ctx context.Context) (all []driver.Registration, err error) {
	err = s.each(ctx, `SELECT topic, name, ordered, partitions, projection, created, through, paused, rebuilds, skips, layout
		FROM millrace_subscriptions ORDER BY queue`, nil, func(rows *sql.Rows) error {
		var r driver.Registration
		var created, through int64
		var layout []byte
		err := rows.Scan(&r.Subscription.Topic, &r.Subscription.Name, &r.Subscription.Ordered, &r.Partitions, &r.Projection,
			&created, &through, &r.Paused, &r.Rebuilds, &r.Skips, &layout)
		if err == nil {
			err = json.Unmarshal(layout, &r.Subscription.Layout)
		}
		r.Created, r.Through = fromMicros(created), fromMicros(through)
		all = append(all, r)
		return err
	})
	return all, err
}

// Request implements [driver.Registry].
func (s *Store) Request(ctx context.Context, queue string, rebuilds, skips int64) error {
	return s.exec(ctx, `UPDATE millrace_subscriptions SET rebuilds = rebuilds + $1, skips = skips + $2 WHERE queue = $3`,
		rebuilds, skips, queue)
}

// SetPaused implements [driver.Registry].
func (s *Store) SetPaused(ctx context.Context, queue string, paused bool) error {
	return s.exec(ctx, `UPDATE millrace_subscriptions SET paused = $1 WHERE queue = $2`, paused, queue)
}

// SetThrough implements [driver.Registry].
func (s *Store) SetThrough(ctx context.Context, queue string, through time.Time) error {
	return s.exec(ctx, `UPDATE millrace_subscriptions SET through = $1 WHERE queue = $2`, micros(through), queue)
}
