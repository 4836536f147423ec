package framework

import (
	"context"
	"fmt"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/inherit"
)

// Topology is what a broker has, and should have, of a subscription.
type Topology struct {
	// Queues are the names of all that belong to it.
	Queues []string
	// Differences are the broker's words on each queue or exchange that is missing or has
	// other settings. Bindings cannot be read.
	Differences []string
}

// Topology compares a subscription with the broker, and changes nothing. It is zero on the
// embedded transport.
func (o *Operator) Topology(ctx context.Context, queue string) (t Topology, err error) {
	e := o.engine
	r, err := o.find(ctx, queue)
	admin, ok := e.broker.(driver.Admin)
	if err != nil || !ok {
		return t, err
	}
	t.Queues = []string{r.Subscription.PoisonQueue()}
	for _, sub := range e.queues(r.Subscription, r.Partitions) {
		var inherited []string
		differences, err := admin.Compare(ctx, sub)
		if err == nil && e.store != nil {
			inherited, err = inherit.Queues(ctx, e.store, sub)
		}
		if err != nil {
			return Topology{}, fmt.Errorf("topology of %s: %w", queue, err)
		}
		t.Queues, t.Differences = append(append(t.Queues, sub.Queue()), inherited...), append(t.Differences, differences...)
	}
	return t, nil
}
