// Package pump owns the loop that starts stored messages when they are due.
package pump

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/wake"
)

// pollEvery bounds the time until another process's change is seen.
const pollEvery = time.Second

// Pump keeps up to Limit slots started and not yet done.
type Pump struct {
	Limit int
	// Poll, if set, takes the place of the second between two looks for which nobody has asked.
	Poll     time.Duration
	Upcoming func(ctx context.Context, limit int) ([]driver.Slot, error)
	Start    func(ctx context.Context, slot driver.Slot) error

	changed wake.Signal
	started map[int64]struct{} // belongs to Run

	mu   sync.Mutex
	done []int64
}

// Wake says that something may have become due.
func (p *Pump) Wake() { p.changed.Fire() }

// Done ends a started slot. If it is still stored, it starts again when due.
func (p *Pump) Done(position int64) {
	p.mu.Lock()
	p.done = append(p.done, position)
	p.mu.Unlock()
	p.Wake()
}

// Run returns nil when ctx ends. After an error it may be called again.
func (p *Pump) Run(ctx context.Context) error {
	if p.started == nil {
		p.started = map[int64]struct{}{}
	}
	for {
		changed := p.changed.Next()
		wait, err := p.fill(ctx)
		if err != nil && ctx.Err() == nil {
			return err
		}
		if !clock.From(ctx).Sleep(ctx, wait, changed) {
			return nil
		}
	}
}

// fill starts what is due, and returns the time until it should look again.
func (p *Pump) fill(ctx context.Context) (time.Duration, error) {
	// Slots are forgotten before the query, never after it, so that its result
	// is no older than their end.
	p.mu.Lock()
	for _, position := range p.done {
		delete(p.started, position)
	}
	p.done = p.done[:0]
	p.mu.Unlock()

	poll := again.Tick(cmp.Or(p.Poll, pollEvery))
	if len(p.started) >= p.Limit {
		return poll, nil
	}
	slots, err := p.Upcoming(ctx, p.Limit)
	if err != nil {
		return 0, err
	}
	for _, slot := range slots {
		if _, ok := p.started[slot.Position]; ok || len(p.started) >= p.Limit {
			continue
		}
		if wait := clock.From(ctx).Until(slot.Due); wait > 0 {
			return min(wait, poll), nil
		}
		if err := p.Start(ctx, slot); err != nil {
			return 0, err
		}
		p.started[slot.Position] = struct{}{}
	}
	return poll, nil
}
