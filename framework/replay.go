package framework

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/history"
	"github.com/millrace/millrace/internal/progress"
)

// headerReplayOf has the id of the event that a replayed message is a copy of.
const headerReplayOf = envelope.ReplayOf

// replaySlack is how far out of order the times in a log are taken to be. An event
// gets its time when it is made and its position when it commits.
const replaySlack = 10 * time.Minute

// Replay sends one subscription, and no other, the events of its topic from since up
// to before, in order, alongside its live events. It returns how many it sent, also with
// an error.
//
// Each is a copy with a new id, so the handlers run again, with all their effects. The
// header millrace-replay-of has the original id.
func (o *Operator) Replay(ctx context.Context, queue string, since, before time.Time) (count int, err error) {
	r, err := o.find(ctx, queue)
	switch {
	case err != nil:
		return 0, err
	case o.engine.store == nil:
		return 0, fmt.Errorf("a replay: %w", errNoStore)
	case !since.Before(before):
		return 0, errors.New("a replay needs a time range that is not empty")
	}
	ends, err := o.logEnds(ctx, r, since)
	for _, log := range slices.Sorted(maps.Keys(ends)) {
		q := history.Query{Topic: r.Subscription.Topic, Since: since.Add(-replaySlack)}
		for more := true; more && err == nil; {
			var page driver.Page
			page, err = o.engine.archive.Read(ctx, log, q)
			more, q = page.More && page.Through < ends[log], history.Query{Topic: q.Topic, After: page.Through}
			var copies []driver.Message
			for _, entry := range page.Entries {
				m := entry.Message
				more = more && m.Time.Sub(before) < replaySlack
				if !m.Time.Before(since) && m.Time.Before(before) && entry.Position <= ends[log] && r.Subscription.Shape().Routes(m.Headers[driver.HeaderRoute]) {
					m = m.WithHeaders(map[string]string{headerReplayOf: m.ID})
					m.ID = envelope.NewID()
					copies = append(copies, m)
				}
			}
			if err == nil {
				err = o.requeue(ctx, r, copies)
			}
			if err == nil {
				count += len(copies)
				progress.Add(ctx, len(copies))
			}
		}
	}
	o.audit(ctx, "events replayed", queue, count)
	if err != nil {
		return count, fmt.Errorf("replay to %s: %w", queue, err)
	}
	return count, nil
}

// logEnds returns the last position of a subscription's topic in each log. It fails
// unless every log that the subscription has had events from since a time answers.
func (o *Operator) logEnds(ctx context.Context, r driver.Registration, since time.Time) (map[string]int64, error) {
	owners, err := o.engine.archive.Owners(ctx, r.Subscription.Topic)
	if err != nil {
		return nil, err
	}
	ends := map[string]int64{}
	for _, owner := range owners {
		ends[owner.Log] = owner.Last.Position
	}
	dealt, err := feed.Load(ctx, o.engine.store, r.Subscription.Split(r.Partitions)[0])
	silent := len(ends) == 0
	for log, cursor := range dealt.Logs {
		_, answered := ends[log]
		silent = silent || !answered && !cursor.Time.Before(since)
	}
	if err == nil && silent {
		err = Unavailable(fmt.Errorf("a service that owns topic %s does not answer", r.Subscription.Topic))
	}
	return ends, err
}

// SkipHistory makes a subscription that is waiting for history, as [Status.Waiting]
// shows, go on without that log's. It is for an owner that is gone for good: the subscription
// never gets the events that it was waiting for.
func (o *Operator) SkipHistory(ctx context.Context, queue string) error {
	status, err := o.Status(ctx, queue)
	if err == nil && status.Waiting == "" {
		err = fmt.Errorf("%s is not waiting for history", queue)
	}
	if err != nil {
		return err
	}
	return o.request(ctx, queue, "history skipped", 0, 1)
}
