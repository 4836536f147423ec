package consumer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"

	"golang.org/x/sync/semaphore"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/failure"
)

// A message that kills the process leaves no error behind, and takes innocent
// ones with it. So a message that comes again has a death written down before it
// runs and struck off afterwards. After deathsTogether it runs apart from all
// other suspects, and after deathsAlone more it is poisoned.
const (
	deathsTogether = 2
	deathsAlone    = 3
)

// Suspects keeps apart the suspect messages of all subscriptions in a process.
type Suspects struct{ room *semaphore.Weighted }

// NewSuspects returns the Suspects for one app.
func NewSuspects() *Suspects { return &Suspects{semaphore.NewWeighted(math.MaxInt32)} }

func errKiller(deaths int) error {
	return failure.Permanent(fmt.Errorf("the process died %d times while it was handling this message", deaths))
}

// watch calls run, and counts a death against a suspect if it never returns.
func (c *Consumer) watch(ctx context.Context, a *attempt, run func() error) error {
	deaths := a.admission.Deaths
	if a.delivery.Deaths >= deathsAlone {
		return errKiller(a.delivery.Deaths)
	}
	if c.inbox == nil || !a.suspect && deaths == 0 {
		return run()
	}
	id := a.Message.ID
	if a.anonymous { // so its body has to stand for it
		id = fmt.Sprintf("body/%x", sha256.Sum256(a.Message.Body))
		admission, err := c.inbox.Admit(ctx, driver.Message{ID: id})
		if err != nil {
			return failure.Outage(err)
		}
		deaths = admission.Deaths
	}
	strikeOff := func() {
		a.shift.persist("record that a message has run", func(ctx context.Context) error { return c.inbox.SetDeaths(ctx, id, 0) })
	}
	if deaths >= deathsTogether+deathsAlone {
		strikeOff() // so that a redrive runs
		return errKiller(deaths + 1)
	}
	share := int64(1)
	if deaths >= deathsTogether {
		share = math.MaxInt32
	}
	if err := c.env.Suspects.room.Acquire(a.shift.ctx, share); err != nil {
		return failure.Outage(err)
	}
	defer c.env.Suspects.room.Release(share)
	if err := c.inbox.SetDeaths(ctx, id, deaths+1); err != nil {
		return failure.Outage(err)
	}
	defer strikeOff()
	return run()
}
