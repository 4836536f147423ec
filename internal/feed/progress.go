package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/clock"
)

// RecordKind is where progress is kept, by queue.
const RecordKind = "progress"

// Progress is exactly which logged events a queue has dealt with. It is stored as
// JSON, so fields are only ever added.
type Progress struct {
	Logs map[string]Cursor `json:"logs,omitempty"`
	// Since is when the subscription began. It is zero for one that wants all history.
	Since time.Time `json:"since,omitzero"`
	// Fresh lasts until the subscription has read all history and gone live.
	Fresh bool `json:"fresh,omitempty"`
	// Behind is set until every known log has been read to its end.
	Behind bool `json:"behind,omitempty"`
	// Waiting says whom a catch-up is waiting for.
	Waiting string `json:"waiting,omitempty"`

	// Rebuilds and Skips are the operator's requests that have been carried out.
	Rebuilds  int64     `json:"rebuilds,omitempty"`
	Skips     int64     `json:"skips,omitempty"`
	RebuiltAt time.Time `json:"rebuilt_at,omitzero"`
	// RebuildError says why the last request to rebuild was given up.
	RebuildError string `json:"rebuild_error,omitempty"`

	revision int64
}

// Cursor is the progress in one log.
type Cursor struct {
	// Every event up to Received has been dealt with, except those in Open.
	Received int64   `json:"received"`
	Open     []int64 `json:"open,omitempty"`
	// Time is that of the newest event received.
	Time time.Time `json:"time,omitzero"`
	// Target is where a catch-up ends, if that is known.
	Target int64 `json:"target,omitempty"`
}

func (c Cursor) settled() int64 {
	if len(c.Open) > 0 {
		return slices.Min(c.Open) - 1
	}
	return c.Received
}

// Settled returns the position up to which every event of a log has been dealt with.
func (p Progress) Settled(log string) int64 { return p.Logs[log].settled() }

// Passed reports whether the event at a position has been dealt with.
func (p Progress) Passed(log string, position int64) bool {
	return position <= p.Logs[log].Received && !slices.Contains(p.Logs[log].Open, position)
}

// Left returns at most how many events a catch-up has still to deal with, and of how many.
func (p Progress) Left() (events, total int64) {
	for _, c := range p.Logs {
		events, total = events+max(c.Target-c.settled(), 0), total+c.Target
	}
	return events, total
}

// Exists reports whether the progress has been stored.
func (p Progress) Exists() bool { return p.revision > 0 }

// Load returns a queue's progress, which is zero if it has none.
func Load(ctx context.Context, store driver.Store, sub driver.Subscription) (Progress, error) {
	record, err := store.Records(RecordKind).Get(ctx, sub.Queue())
	p := Progress{revision: record.Revision}
	if err == nil && record.Revision > 0 {
		err = json.Unmarshal(record.Body, &p)
	}
	if err != nil {
		return Progress{}, fmt.Errorf("read the progress of %s: %w", sub.Queue(), err)
	}
	if p.Logs == nil {
		p.Logs = map[string]Cursor{}
	}
	return p, nil
}

// save stores p in place of the revision that it was loaded from. It fails with
// [driver.ErrConflict] if another process has taken the queue over.
func (p Progress) save(ctx context.Context, store driver.Store, sub driver.Subscription) error {
	body, err := json.Marshal(p)
	if err == nil {
		err = store.Records(RecordKind).Put(ctx, sub.Queue(), p.revision, body)
	}
	if err != nil {
		return fmt.Errorf("save the progress of %s: %w", sub.Queue(), err)
	}
	return nil
}

// Begin gives a new queue its progress. Unless it is to start from the beginning,
// it is owed the events from now on.
func Begin(ctx context.Context, store driver.Store, sub driver.Subscription, fromBeginning bool) error {
	p, err := Load(ctx, store, sub)
	if err != nil || p.Exists() {
		return err
	}
	if p.Fresh, p.Behind = fromBeginning, fromBeginning; !fromBeginning {
		p.Since = clock.From(ctx).Now().UTC()
	}
	return p.save(ctx, store, sub)
}

// Forget removes a queue's progress.
func Forget(ctx context.Context, store driver.Store, sub driver.Subscription) error {
	return store.Records(RecordKind).Remove(ctx, sub.Queue())
}

// Hand passes the progress of some queues on to those that replace them. Call it
// inside a transaction, with nobody consuming.
//
// The new queues start where the slowest old one stood, and the inbox keeps them
// from repeating anything.
func Hand(ctx context.Context, store driver.Store, from, to []driver.Subscription) error {
	var olds []Progress
	for _, sub := range from {
		p, err := Load(ctx, store, sub)
		if err != nil {
			return err
		}
		if err := Forget(ctx, store, sub); err != nil {
			return err
		}
		olds = append(olds, p)
	}
	next := Progress{Logs: map[string]Cursor{}, Since: olds[0].Since, Rebuilds: olds[0].Rebuilds, Skips: olds[0].Skips}
	for _, old := range olds {
		maps.Copy(next.Logs, old.Logs)
		next.Fresh, next.Behind = next.Fresh || old.Fresh, next.Behind || old.Behind
	}
	for log, cursor := range next.Logs {
		slowest := Cursor{Received: cursor.settled(), Time: cursor.Time}
		for _, old := range olds {
			if slowest.Received = min(slowest.Received, old.Settled(log)); old.Logs[log].Time.After(slowest.Time) {
				slowest.Time = old.Logs[log].Time
			}
		}
		next.Logs[log] = slowest
	}
	for _, sub := range to {
		if err := next.save(ctx, store, sub); err != nil {
			return err
		}
	}
	return nil
}

// Restart makes a queue read all history of some logs again. Call it inside the transaction that
// empties the projection.
func (p Progress) Restart(ctx context.Context, store driver.Store, sub driver.Subscription, rebuilds int64, logs []string) error {
	next := Progress{
		Logs: map[string]Cursor{}, Fresh: true, Behind: true,
		Rebuilds: rebuilds, Skips: p.Skips, RebuiltAt: time.Now().UTC(), revision: p.revision,
	}
	for _, log := range logs {
		next.Logs[log] = Cursor{}
	}
	return next.save(ctx, store, sub)
}

// GiveUpRebuild records that the requests so far will not be carried out, and why.
func (p Progress) GiveUpRebuild(ctx context.Context, store driver.Store, sub driver.Subscription, rebuilds int64, cause string) error {
	p.Rebuilds, p.RebuildError = rebuilds, cause
	return p.save(ctx, store, sub)
}
