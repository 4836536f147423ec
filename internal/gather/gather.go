// Package gather owns the joining of calls that wait at the same time. Whatever waits
// when one run ends goes into the next, so a lone call waits for no timer.
package gather

import (
	"context"
	"slices"
	"sync"
)

// Gatherer is ready to use once its fields are set.
type Gatherer[T any] struct {
	// Runs is how many may be under way at a time.
	Runs int
	// Run does the work of some calls, and may write its results into their items. It must
	// end by itself, since no caller's context reaches it.
	Run func(items []*T) error

	mu      sync.Mutex
	waiting []*call[T]
	running int
	runners sync.WaitGroup
}

type call[T any] struct {
	item T
	err  error
	done chan struct{}
}

// Do returns item as a run that began after the call has left it. If ctx ends first, that
// run may still take place.
func (g *Gatherer[T]) Do(ctx context.Context, item T) (result T, err error) {
	if err := ctx.Err(); err != nil {
		return result, err
	}
	mine := &call[T]{item: item, done: make(chan struct{})}
	g.mu.Lock()
	if g.waiting = append(g.waiting, mine); g.running < g.Runs {
		g.running++
		g.runners.Go(g.drain)
	}
	g.mu.Unlock()
	select {
	case <-mine.done:
		return mine.item, mine.err
	case <-ctx.Done():
		// While a run is stuck, the calls that have given up must not pile up.
		g.mu.Lock()
		defer g.mu.Unlock()
		g.waiting = slices.DeleteFunc(g.waiting, func(other *call[T]) bool { return other == mine })
		return result, ctx.Err()
	}
}

func (g *Gatherer[T]) drain() {
	for {
		g.mu.Lock()
		calls := g.waiting
		if g.waiting = nil; len(calls) == 0 {
			g.running--
			g.mu.Unlock()
			return
		}
		g.mu.Unlock()
		items := make([]*T, len(calls))
		for i, c := range calls {
			items[i] = &c.item
		}
		err := g.Run(items)
		for _, c := range calls {
			c.err = err
			close(c.done)
		}
	}
}

// Wait returns when no run is under way.
func (g *Gatherer[T]) Wait() { g.runners.Wait() }
