package relay

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/follow"
)

// patience is how long a topic that the broker refuses holds up the others.
const patience = time.Second

// lane sends a part of the log from a cursor of its own. The main lane has all topics,
// until the broker keeps refusing one, which then has a lane to itself for good.
type lane struct {
	*Relay
	lanes *errgroup.Group
	topic string // empty for the main lane
	// apart has the topics that the main lane leaves to others.
	apart map[string]bool
	known introductions
	sent  atomic.Int64
}

// relay runs the lanes until ctx ends or one fails.
func (r *Relay) relay(ctx context.Context) error {
	start, errStart := r.Start(ctx)
	cursors, errCursors := r.Store.Cursors(ctx)
	if err := errors.Join(errStart, errCursors); err != nil {
		return err
	}
	lanes, ctx := errgroup.WithContext(ctx)
	main := &lane{Relay: r, lanes: lanes, apart: map[string]bool{}, known: introductions{}}
	for name, position := range cursors {
		if topic, ok := strings.CutPrefix(name, follow.LanePrefix); ok {
			main.branch(ctx, topic, position, nil, position)
		}
	}
	lanes.Go(func() error { return main.run(ctx, follow.RelayCursor, start, nil, start) })
	return lanes.Wait()
}

func (l *lane) branch(ctx context.Context, topic string, saved int64, unsent []driver.Message, through int64) {
	l.apart[topic] = true
	own := &lane{Relay: l.Relay, topic: topic, known: introductions{}}
	l.lanes.Go(func() error { return own.run(ctx, follow.LanePrefix+topic, saved, unsent, through) })
}

// run sends what is left unsent of the log through a position, and then follows it.
func (l *lane) run(ctx context.Context, cursor string, saved int64, unsent []driver.Message, through int64) error {
	lingering, cancel := again.Linger(ctx, follow.Grace)
	defer cancel()
	l.sent.Store(saved)
	saving, stopSaving := context.WithCancel(context.WithoutCancel(ctx))
	keeper, following := errgroup.WithContext(ctx)
	keeper.Go(func() error { return follow.KeepCursor(saving, l.Store, cursor, saved, l.sent.Load) })

	placer := follow.Placer{Log: l.Store}
	halfSent := false // a page, which a last catch-up would send from its start
	follower := follow.Follower{Log: l.Store, Topic: l.topic, Position: through, Visit: func(page driver.Page) error {
		messages, err := placer.Messages(lingering, page)
		if err == nil {
			messages = slices.DeleteFunc(messages, func(m driver.Message) bool { return l.apart[m.Topic] })
			err = l.insist(ctx, lingering, messages, page.Through)
			halfSent = err != nil
		}
		return err
	}}
	err := l.insist(ctx, lingering, unsent, through)
	if err == nil {
		err = follower.Follow(following)
	}
	if err == nil && !halfSent {
		err = follower.CatchUp(lingering)
	}
	stopSaving()
	return errors.Join(err, keeper.Wait())
}

// insist sends a page until the broker has all of it or ctx ends, and moves sent up to the
// first event that it lacks. Only those go again: a full queue never takes the whole page,
// and would get its first events without end.
func (l *lane) insist(ctx, lingering context.Context, messages []driver.Message, through int64) error {
	began := time.Now()
	return again.Advancing(ctx, l.Log, "relay events to the broker", func() (bool, error) {
		before := len(messages)
		refused, err := l.known.refresh(lingering, l.Relay, messages)
		if err == nil {
			messages = slices.DeleteFunc(messages, l.known.isDone)
			if err = l.send(lingering, messages); err == nil {
				l.sent.Store(through)
				return true, nil
			}
			if messages = driver.Unsent(err, messages); len(messages) > 0 {
				refused = messages[0].Topic
			}
		}
		if len(messages) > 0 {
			first := slices.MinFunc(messages, func(a, b driver.Message) int { return cmp.Compare(a.Place.Position, b.Place.Position) })
			l.sent.Store(first.Place.Position - 1)
		}
		if l.topic == "" && refused != "" && time.Since(began) > patience && l.Broker.Ping(ctx) == nil {
			messages = l.setApart(ctx, refused, messages, through)
		}
		return len(messages) < before, err
	})
}

// setApart gives a topic its own lane, and returns the messages of the others.
func (l *lane) setApart(ctx context.Context, topic string, messages []driver.Message, through int64) []driver.Message {
	unsent := slices.DeleteFunc(slices.Clone(messages), func(m driver.Message) bool { return m.Topic != topic })
	saved := unsent[0].Place.Position - 1
	if l.Store.SaveCursor(ctx, follow.LanePrefix+topic, saved) != nil {
		return messages // the next refusal tries again
	}
	l.Log.WarnContext(ctx, "the broker keeps refusing a topic; the others go on without waiting for it", "topic", topic)
	l.branch(ctx, topic, saved, unsent, through)
	return slices.DeleteFunc(messages, func(m driver.Message) bool { return m.Topic == topic })
}
