package main

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// paceEvery is the time between two events of a trial that measures latency.
const paceEvery = 2 * time.Millisecond

// pace starts each write at its own time, and notes when its last handler ends. A delay
// counts from that time, so a writer that falls behind hides nothing.
type pace struct {
	began time.Time
	ended []atomic.Int64 // by event, as a time.Duration since began
}

// paced makes a side measure latency. The first tenth of the events warms it up.
func paced(side func(context.Context, *trial) error) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		t.pace = &pace{ended: make([]atomic.Int64, t.events)}
		if err := side(ctx, t); err != nil {
			return err
		}
		var delays []time.Duration
		for n := t.events / 10; n < t.events; n++ {
			delays = append(delays, time.Duration(t.pace.ended[n].Load())-time.Duration(n)*paceEvery)
		}
		slices.Sort(delays)
		t.cost, t.unit = 1000*delays[(len(delays)*99+99)/100-1].Seconds(), "ms"
		return nil
	}
}

func (p *pace) await(n int) { time.Sleep(time.Until(p.began.Add(time.Duration(n) * paceEvery))) }

func (p *pace) note(n int) { p.ended[n].Store(int64(time.Since(p.began))) }
