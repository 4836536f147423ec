package frameworktest

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/telemetry"
)

// Failure is a message's last attempt, and the error that it ended with.
type Failure struct {
	framework.Delivery
	Err error
}

// journal keeps what has become of each message.
type journal struct {
	mu       sync.Mutex
	handled  []framework.Delivery
	failures map[string]*entry // by subscription and id
	count    int
}

type entry struct {
	Failure
	order          int
	poisoned, seen bool
}

func (j *journal) observe(ctx context.Context, outcome string, err error) {
	delivery, _ := framework.DeliveryFrom(ctx)
	id := delivery.Topic + "." + delivery.Subscription + " " + delivery.ID
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case outcome == telemetry.Handled:
		j.handled = append(j.handled, delivery)
		delete(j.failures, id)
	case err != nil && ctx.Err() == nil:
		if j.failures == nil {
			j.failures = map[string]*entry{}
		}
		last := cmp.Or(j.failures[id], &entry{order: j.count})
		poisoned := outcome == telemetry.Poisoned
		j.failures[id], j.count = &entry{Failure{delivery, err}, last.order, poisoned, last.seen && !poisoned}, j.count+1
	}
}

// each visits the failures in the order in which they began.
func (j *journal) each(visit func(*entry)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range slices.SortedFunc(maps.Values(j.failures), func(a, b *entry) int { return a.order - b.order }) {
		visit(e)
	}
}

func (j *journal) reportOverlooked(t testing.TB) {
	t.Helper()
	j.each(func(e *entry) {
		if t.Helper(); !e.seen {
			t.Errorf("%s.%s failed on %s, and the test did not look at App.Failing or App.Poisoned: %s",
				e.Topic, e.Subscription, e.Type, failure.Cause(e.Err))
		}
	})
}

// Handled returns the deliveries that have succeeded, in the order in which they did.
func (a *App) Handled() []framework.Delivery {
	a.journal.mu.Lock()
	defer a.journal.mu.Unlock()
	return slices.Clone(a.journal.handled)
}

// Failing returns the messages that wait for a retry, which [App.Advance] brings on.
func (a *App) Failing() (failing []Failure) {
	a.journal.each(func(e *entry) {
		if !e.poisoned {
			failing, e.seen = append(failing, e.Failure), true
		}
	})
	return failing
}

// Poisoned returns the messages that are in a poison queue.
func (a *App) Poisoned() (poisoned []Failure) {
	a.t.Helper()
	present := map[[2]string]bool{}
	for _, c := range a.rig.Consumers {
		sub := c.Subscription
		a.must("read the poison queue", a.operator.EachPoisoned(a.Context(), sub.Whole().Queue(), framework.Filter{}, func(f framework.Failed) error {
			present[[2]string{sub.Name, f.ID}] = true
			return nil
		}))
	}
	a.journal.each(func(e *entry) {
		if e.seen = e.seen || e.poisoned; e.poisoned && present[[2]string{e.Subscription, e.ID}] {
			poisoned = append(poisoned, e.Failure)
		}
	})
	return poisoned
}
