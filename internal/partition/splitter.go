// Package partition owns the splitting of a subscription by key: moving its messages
// into the partitions' queues, sharing those out among replicas, and changing their number.
package partition

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/follow"
)

// Of returns the partition, of n, that has a message's line.
func Of(sub driver.Subscription, n int, m driver.Message) driver.Subscription {
	if n > 1 {
		sub.Part = driver.Part{Index: int(driver.Hash(m.Line()) % uint32(n)), Of: n}
	}
	return sub
}

// work consumes a queue, and acknowledges each batch that do accepts. It returns nil
// when ctx ends.
func work(ctx context.Context, transport driver.Transport, sub driver.Subscription, do func(context.Context, []driver.Message) error) error {
	in := make(driver.Inbound, driver.Prefetch)
	group, live := errgroup.WithContext(ctx)
	connected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	group.Go(func() error { return transport.Consume(connected, sub, in) })
	group.Go(func() error {
		defer disconnect()
		for {
			var batch []driver.Delivery
			select {
			case d := <-in:
				batch = append(batch, d)
			case <-live.Done():
				return nil
			}
			for range len(in) {
				batch = append(batch, <-in)
			}
			messages := make([]driver.Message, len(batch))
			for i, d := range batch {
				messages[i] = d.Message
			}
			lingering, cancel := again.Linger(live, follow.Grace)
			err := do(lingering, messages)
			if cancel(); err != nil {
				return err
			}
			for _, d := range batch {
				d.Ack()
			}
		}
	})
	return group.Wait()
}

// Split moves the messages of a subscription's queue on a broker into its n
// partitions, until ctx ends or it fails. The caller holds the subscription.
//
// Routing by key in the broker would take a plugin, or a producer that plays along.
func Split(ctx context.Context, store driver.Store, broker driver.Broker, sub driver.Subscription, n int, keyOf func(driver.Message) (string, error)) error {
	records, chains := store.Records(ChainKind), map[string]*chain{}
	record, err := records.Get(ctx, sub.Queue())
	if err == nil && record.Revision > 0 {
		err = json.Unmarshal(record.Body, &chains)
	}
	if err != nil {
		return err
	}
	return work(ctx, broker, sub, func(ctx context.Context, messages []driver.Message) error {
		batches := map[driver.Subscription][]driver.Message{}
		for _, m := range messages {
			if m.ID == "" {
				m.ID = envelope.NewID()
			}
			m.Key, _ = keyOf(m) // the partition meets the error again
			if !sub.HasHistory() {
				m.Place = driver.Place{}
			}
			part, log := Of(sub, n, m), m.Place.Log
			if log != "" && (chains[log] == nil || len(chains[log].Parts) != n) {
				chains[log] = &chain{Last: -1, Parts: make([]driver.Mark, n)}
			}
			if log == "" || chains[log].link(part.Part.Index, &m) {
				batches[part] = append(batches[part], m)
			}
		}
		var sends errgroup.Group
		for part, batch := range batches {
			sends.Go(func() error { return broker.Requeue(ctx, part, 0, batch...) })
		}
		body, err := json.Marshal(chains)
		if err := errors.Join(err, sends.Wait()); err != nil {
			return err
		}
		record.Revision++
		return records.Put(ctx, sub.Queue(), record.Revision-1, body)
	})
}

// ChainKind is where chains are kept, by queue.
const ChainKind = "chains"

// chain knows, for one log, which event each partition was sent last. It is stored as
// JSON before the events are acknowledged, so that a restart needs no help from history.
type chain struct {
	Last   int64         `json:"last"`
	Newest time.Time     `json:"newest"`
	Parts  []driver.Mark `json:"parts"`
}

// link makes m name the event before it in its partition. It reports false if m has
// been sent already.
func (c *chain) link(part int, m *driver.Message) bool {
	if m.Place.Position <= c.Last && !m.Time.After(c.Newest) {
		return false
	}
	if previous := m.Place.Previous; previous.Position != c.Last || previous.Time.After(c.Newest) {
		// Any partition may be owed what went before, so each will check with history.
		for i := range c.Parts {
			c.Parts[i] = previous
		}
	}
	if m.Time.After(c.Newest) {
		c.Newest = m.Time
	}
	m.Place.Previous, c.Parts[part], c.Last = c.Parts[part], driver.Mark{Position: m.Place.Position, Time: m.Time}, m.Place.Position
	return true
}
