package rabbitmq

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

const (
	// A pack takes no more events once it has reached either limit. Queues are read
	// by the message, so they bound what a consumer has in memory.
	packEvents = 128
	packBytes  = 48 << 10
	// maxPacked is the largest body that goes into a pack. A larger one gains nothing by it.
	maxPacked = 16 << 10
	// packsUnderWay is how many sends a topic has unconfirmed before its events wait for company.
	packsUnderWay = 2
)

// packer joins the calls to publish on one topic that wait while earlier ones are confirmed.
type packer struct {
	link *link
	send func([]outgoing) (returned int, err error)

	mu      sync.Mutex
	waiting []*parcel
	senders int
}

// parcel is one call's events.
type parcel struct {
	messages []driver.Message
	// elements has the JSON of each, or nil for one that goes alone.
	elements [][]byte

	done     chan struct{}
	returned int
	err      error
}

// publish counts all the events as unroutable if any message that carried them was.
func (p *packer) publish(ctx context.Context, messages []driver.Message) (unroutable int, err error) {
	mine := &parcel{messages: slices.Clone(messages), elements: make([][]byte, len(messages)), done: make(chan struct{})}
	for i, m := range messages {
		if len(m.Body) <= maxPacked && m.Type != "" && m.Native == nil {
			mine.elements[i] = envelope.AppendEvent(make([]byte, 0, len(m.Body)+256), m)
		}
	}
	p.mu.Lock()
	p.waiting = append(p.waiting, mine)
	if p.senders < packsUnderWay {
		p.senders++
		p.link.detach(p.drain)
	}
	p.mu.Unlock()
	select {
	case <-mine.done:
		return min(mine.returned, 1) * len(messages), mine.err
	case <-p.link.life.Done():
		return 0, errClosed
	case <-ctx.Done():
		// Under an alarm nothing is taken, and calls that have given up must not pile up.
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting = slices.DeleteFunc(p.waiting, func(other *parcel) bool { return other == mine })
		return 0, ctx.Err()
	}
}

func (p *packer) drain() error {
	for {
		p.mu.Lock()
		parcels := p.waiting
		if p.waiting = nil; len(parcels) == 0 {
			p.senders--
			p.mu.Unlock()
			return nil
		}
		p.mu.Unlock()
		returned, err := p.send(pack(parcels))
		for _, c := range parcels {
			c.returned, c.err = returned, err
			close(c.done)
		}
	}
}

// pack returns the messages for some calls, in their order. An event with no company goes as usual.
func pack(parcels []*parcel) (batch []outgoing) {
	var first driver.Message
	var body []byte
	count := 0
	seal := func() {
		if count == 1 {
			batch = append(batch, outgoing{shortString(first.Key), encode(first)})
		} else if count > 1 {
			batch = append(batch, outgoing{"", amqp.Publishing{
				ContentType: envelope.Batch, MessageId: envelope.NewID(), Timestamp: time.Now(), DeliveryMode: amqp.Persistent,
				Headers: amqp.Table{envelope.Packed: strconv.Itoa(count)}, Body: append(body, ']'),
			}})
		}
		body, count = nil, 0
	}
	for _, c := range parcels {
		for i, element := range c.elements {
			if element == nil {
				seal()
			}
			if count++; count == 1 {
				first, body = c.messages[i], append(make([]byte, 0, min(packBytes, len(parcels)*len(c.elements)*len(element))+len(element)+2), '[')
			} else {
				body = append(body, ',')
			}
			if body = append(body, element...); element == nil || count == packEvents || len(body) >= packBytes {
				seal()
			}
		}
	}
	seal()
	return batch
}
