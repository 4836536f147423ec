package consumer

import (
	"time"

	"github.com/millrace/millrace/internal/again"
)

// A subscription that keeps up saves its progress seldom, and one that lags often.
const (
	progressEvery     = time.Second
	idleProgressEvery = time.Minute
)

// Through returns the time up to which this process has dealt with every
// delivered event, or the zero time if it has never consumed.
func (c *Consumer) Through() time.Time {
	if through := c.progress.Load(); through != nil {
		return *through
	}
	return time.Time{}
}

// through is the time of the oldest delivery in the gate, or else now.
func (s *shift) through() time.Time {
	oldest := time.Now()
	s.gate.Each(func(j *job) {
		if at := j.delivery.Message.Time; !j.parked() && at.Before(oldest) {
			oldest = at
		}
	})
	return oldest
}

func (s *shift) reportProgress() {
	ctx, cancel := again.Linger(s.ctx, time.Second)
	defer cancel()
	var saved time.Time
	for live, lagged := true, false; live; {
		live = again.Sleep(s.ctx, again.Tick(progressEvery), nil)
		if s.down.Load() != nil {
			continue
		}
		s.novelty.recheck(s.ctx, s.inbox, s.holds)
		through := s.through()
		s.progress.Store(&through)
		lags := time.Since(through) > progressEvery
		due := lags || lagged || !live || through.Sub(saved) > idleProgressEvery
		if s.env.Store != nil && due && !through.Equal(saved) &&
			s.env.Store.SetThrough(ctx, s.Subscription.Whole().Queue(), through) == nil {
			saved, lagged = through, lags
		}
	}
}
