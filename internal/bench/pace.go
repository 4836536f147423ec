package main

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// paceEvery is the time between two events of a trial that measures latency.
const paceEvery = 2 * time.Millisecond

// pace starts each write at its own time, and notes when its last handler has committed. A delay
// counts from that time, so a writer that falls behind hides nothing.
type pace struct {
	began time.Time
	ended []atomic.Int64 // by event, as a time.Duration since began
}

// paced makes a side measure latency. The first tenth of the events warms it up.
func paced(side func(context.Context, *trial) error) func(context.Context, *trial) error {
	return func(ctx context.Context, t *trial) error {
		t.pace = &pace{ended: make([]atomic.Int64, t.events)}
		// Only once all has stopped are the last handlers sure to have been noted.
		if err := t.run(ctx, side); err != nil {
			return err
		}
		t.cleanups = nil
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

func (p *pace) note(msg *message.Message) error {
	var s sale
	if err := json.Unmarshal(msg.Payload, &s); err != nil {
		return err
	}
	p.ended[s.Serial-firstSerial].Store(int64(time.Since(p.began)))
	return nil
}

// afterCommit is middleware, which runs outside a handler's transaction.
func (p *pace) afterCommit(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if _, err := next(msg); err != nil {
			return nil, err
		}
		return nil, p.note(msg)
	}
}
