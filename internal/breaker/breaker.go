// Package breaker owns the circuit breaker of a subscription. While it is open,
// one message at a time probes whether the outage is over.
package breaker

import (
	"context"
	"sync"
	"time"

	"github.com/millrace/millrace/internal/clock"
	"github.com/millrace/millrace/internal/wake"
)

const firstWait = 100 * time.Millisecond

// Result is what an attempt shows about the handler's dependencies.
type Result int

// The results of an attempt.
const (
	// Unknown shows nothing: the handler did not run.
	Unknown Result = iota
	// Reached shows that they answer.
	Reached
	// Failed is an error of unknown cause, on a message's first attempt.
	Failed
	// FailedAgain is one on a later attempt, which may be the message's fault.
	FailedAgain
	// Outage shows that one is down.
	Outage
)

// Breaker starts closed.
type Breaker struct {
	// Threshold is how many messages in a row must fail to open the breaker. At
	// zero only an outage opens it.
	Threshold int
	// LongestWait is the most time between two probes.
	LongestWait time.Duration
	// OnChange is called, under the breaker's lock, when it opens or closes.
	OnChange func(open bool, cause error)
	Clock    *clock.Clock

	changed wake.Signal

	mu       sync.Mutex
	failures int
	wait     time.Duration // zero while closed
	probeAt  time.Time
	probing  bool
	stalled  bool // a message waits for probeAt
	reached  time.Time
}

// Admit waits until a message may run. Unless ok is false, because ctx has ended,
// the caller owes a Report.
func (b *Breaker) Admit(ctx context.Context) (probe, ok bool) {
	for {
		b.mu.Lock()
		if b.stalled = false; b.wait == 0 {
			b.mu.Unlock()
			return false, true
		}
		wait := b.Clock.Until(b.probeAt)
		if b.probing {
			wait = time.Hour
		} else if wait <= 0 {
			b.probing = true
			b.mu.Unlock()
			return true, true
		}
		changed := b.changed.Next()
		b.stalled = !b.probing
		b.mu.Unlock()
		if !b.Clock.Sleep(ctx, wait, changed) {
			return false, false
		}
	}
}

// Report takes the result of an attempt, and reports whether a failure is put
// down to an outage, so that it does not count against the message.
func (b *Breaker) Report(probe bool, result Result, cause error) (excused bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if probe {
		b.probing = false
		defer b.changed.Fire()
	}
	open := b.wait > 0
	switch result {
	case Unknown:
		return false
	case Failed:
		b.failures++
		excused = b.Threshold > 0 && (open || b.failures >= b.Threshold)
	case FailedAgain:
		excused = b.Threshold > 0 && open
	case Outage:
		excused = true
	case Reached:
		b.failures, b.reached = 0, time.Now()
	}
	switch {
	case excused && (probe || !open):
		b.wait = min(max(2*b.wait, firstWait), b.LongestWait)
		b.probeAt = b.Clock.Now().Add(b.wait)
		if !open {
			b.OnChange(true, cause)
		}
	case probe:
		b.wait = 0
		b.OnChange(false, nil)
	}
	return excused
}

// Wait returns the time between two probes, which is zero while the breaker is closed.
func (b *Breaker) Wait() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.wait
}

// ReachedSince reports whether an attempt has got through after a time.
func (b *Breaker) ReachedSince(t time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reached.After(t)
}

// Stalled returns when the message that waits in Admit may probe, or the zero time if none waits.
func (b *Breaker) Stalled() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stalled && b.wait > 0 && b.Clock.Until(b.probeAt) > 0 {
		return b.probeAt
	}
	return time.Time{}
}
