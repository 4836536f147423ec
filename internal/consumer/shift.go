package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/pump"
)

// shift is one stretch of consuming, from a start or resume to a stop or pause.
type shift struct {
	*Consumer
	ctx   context.Context // ends when the drain begins
	end   context.CancelCauseFunc
	began time.Time
	tasks sync.WaitGroup

	// Only an ordered subscription has a feed, and runs its pumps.
	feed             *feed.Feed
	retries, burials pump.Pump
	novelty          novelty
	// rebuildFrom names the logs to read, once a rebuild has ended the shift.
	rebuildFrom []string
}

// work runs shifts until ctx ends or one fails. An ordered subscription is held meanwhile.
func (c *Consumer) work(ctx context.Context) error {
	for {
		s := &shift{Consumer: c, began: c.clock.Now()}
		s.ctx, s.end = context.WithCancelCause(ctx)
		err := s.run()
		if s.end(nil); !errors.Is(err, errRebuild) {
			return err
		}
		if err := c.reset(ctx, s.rebuildFrom); err != nil {
			return err
		}
	}
}

// run keeps the transport connected until the last handler has finished, so that its
// acknowledgement arrives and no replica starts early.
func (s *shift) run() error {
	if s.Subscription.Ordered {
		if err := s.keepOrder(); err != nil {
			return err
		}
	}
	s.current.Store(s)
	connected, disconnect := context.WithCancel(context.WithoutCancel(s.ctx))
	var consuming sync.WaitGroup
	consuming.Go(func() { s.consume(connected) })
	if s.inbox != nil {
		s.tasks.Go(s.prune)
	}
	s.tasks.Go(s.reportProgress)

	s.dispatch()
	s.gate.Wait()
	s.tasks.Wait()
	if s.feed != nil {
		// Failing that, the messages come again, and the inbox knows them.
		s.persist("save the subscription's progress", s.feed.Save)
	}
	disconnect()
	consuming.Wait()
	s.drop(true)
	s.down.Store(nil)
	return context.Cause(s.ctx)
}

// keepOrder starts what an ordered subscription needs: its feed and its held lines.
func (s *shift) keepOrder() error {
	if err := s.Refresh(s.ctx); err != nil {
		return err
	}
	if now := s.registration.Load().Partitions; now != s.Subscription.Part.Of {
		return fmt.Errorf("it now has %d partitions; replace this replica", max(now, 1))
	}
	progress, err := feed.Load(s.ctx, s.env.Store, s.Subscription)
	if err == nil && progress.Fresh && !progress.RebuiltAt.IsZero() {
		err = s.dropStalePoison(s.ctx, progress)
	}
	if err == nil {
		err = s.novelty.load(s.ctx, s.inbox, s.holds)
	}
	if err != nil {
		return err
	}
	config := feed.Config{
		Subscription: s.Subscription, Store: s.env.Store, Archive: s.env.Archive, Log: s.log,
		Wants: s.wants, Next: s.enqueue, Skips: func() int64 { return s.registration.Load().Skips },
	}
	config.Sparse = s.brokered && !s.Subscription.HasHistory()
	if s.mayBulk() {
		config.Bulk = s.bulk
	}
	s.feed = feed.New(config, progress)
	s.tasks.Go(func() { s.end(s.feed.Run(s.ctx)) })
	s.retries.Limit, s.retries.Start = max(s.Concurrency, 16), s.startParked
	s.burials.Limit, s.burials.Start = burials, s.startBurial
	s.burials.Poll = time.Minute // since only the shift itself condemns a message
	for state, p := range map[driver.State]*pump.Pump{driver.Scheduled: &s.retries, driver.Condemned: &s.burials} {
		p.Upcoming = func(ctx context.Context, limit int) ([]driver.Slot, error) {
			return s.holds.Upcoming(ctx, s.Subscription.Part, state, limit)
		}
		s.tasks.Go(func() {
			_ = again.Until(s.ctx, s.log, "read the held messages", func() error { return p.Run(s.ctx) })
		})
	}
	if s.Reset != nil {
		s.tasks.Go(func() {
			if s.awaitRebuild(progress) {
				s.end(errRebuild)
			}
		})
	}
	return nil
}

func (s *shift) consume(connected context.Context) {
	_ = again.Until(s.ctx, s.log, "consume", func() error {
		err := s.env.Transport.Consume(connected, s.Subscription, s)
		if connected.Err() != nil {
			return nil // what was not acknowledged comes again
		}
		if err == nil {
			err = errors.New("the transport stopped delivering")
		}
		s.down.Store(&err)
		drop := func() { s.drop(false) }
		if s.feed != nil {
			s.feed.Lost(drop)
		} else {
			drop()
		}
		return err
	})
}

// drop takes the deliveries that have not started out of the gate, and the held heads if asked to.
func (s *shift) drop(heads bool) {
	s.gate.Drop(func(j *job) bool {
		if !j.parked() {
			s.tally.open.Add(-1)
		}
		return heads || !j.parked()
	})
}

// Connected implements [driver.Receiver].
func (s *shift) Connected() {
	if s.feed != nil {
		s.feed.Connected()
	}
	if s.down.Swap(nil) != nil {
		s.log.Info("consuming again")
	}
}

// Receive implements [driver.Receiver].
func (s *shift) Receive(d driver.Delivery) {
	turn := s.tally.arrived.Load()
	if !d.Follows {
		turn++
		defer s.tally.arrived.Add(1)
	}
	if place := d.Message.Place; place.Log != "" {
		defer s.tally.position.Store(place.Position)
	}
	if s.brokered && !s.Subscription.HasHistory() {
		d.Message.Place = driver.Place{}
	}
	switch {
	case turn > s.tally.quota.Load(): // it comes again to the next consumer
	case s.feed != nil:
		s.feed.Receive(d)
	case s.wants(d.Message):
		d.Message.Place = driver.Place{}
		s.enqueue(d)
	default:
		d.Ack()
	}
}

// pruneAfter is how long a shift consumes before it prunes, which gives the
// messages that come again after a long stop time to meet their marks.
const pruneAfter = 10 * time.Minute

func (s *shift) prune() {
	for wait := min(pruneAfter, s.Remember); again.Sleep(s.ctx, wait, nil); wait = min(6*time.Hour, s.Remember) {
		if s.down.Load() != nil {
			continue
		}
		// A backlog may hold a second copy of something older.
		if _, err := s.inbox.Prune(s.ctx, s.through().Add(-s.Remember)); err != nil && s.ctx.Err() == nil {
			s.log.Warn("cannot prune the inbox", "error", err)
		}
	}
}
