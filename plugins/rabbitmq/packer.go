package rabbitmq

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
	"github.com/millrace/millrace/internal/gather"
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
type packer struct{ gather.Gatherer[parcel] }

// parcel is one call's events.
type parcel struct {
	messages []driver.Message
	elements []element
	returned bool
}

// element is an event's part in a send.
type element struct {
	json []byte // nil if it goes alone
	// carrier is the index of the broker's message that has it.
	carrier int
}

func newPacker(send func([]outgoing) (returned int, err error)) *packer {
	return &packer{gather.Gatherer[parcel]{Runs: packsUnderWay, Run: func(parcels []*parcel) error {
		returned, err := send(pack(parcels))
		for _, p := range parcels {
			p.returned = returned > 0
		}
		return err
	}}}
}

// publish counts all the events as unroutable if any message that was sent with them was.
func (p *packer) publish(ctx context.Context, messages []driver.Message) (unroutable int, err error) {
	mine := parcel{messages: slices.Clone(messages), elements: make([]element, len(messages))}
	for i, m := range messages {
		if len(m.Body) <= maxPacked && m.Type != "" && m.Native == nil {
			mine.elements[i].json = envelope.AppendEvent(make([]byte, 0, len(m.Body)+256), m)
		}
	}
	mine, err = p.Do(ctx, mine)
	if refusal, ok := errors.AsType[refusalError](err); ok {
		return 0, mine.shareOf(refusal, err)
	}
	if mine.returned {
		return len(messages), err
	}
	return 0, err
}

// shareOf narrows err to the parcel's events that were refused, and is nil if none was.
func (p *parcel) shareOf(refusal refusalError, err error) error {
	var unsent []driver.Message
	for i, e := range p.elements {
		if _, missed := slices.BinarySearch(refusal.missed, e.carrier); missed {
			unsent = append(unsent, p.messages[i])
		}
	}
	if unsent == nil {
		return nil
	}
	return &driver.UnsentError{Messages: unsent, Err: err}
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
				Headers: amqp.Table{envelope.Packed: strconv.Itoa(count), headerSource: "/" + first.Topic}, Body: append(body, ']'),
			}})
		}
		body, count = nil, 0
	}
	for _, c := range parcels {
		for i := range c.elements {
			element := c.elements[i].json
			if element == nil {
				seal()
			}
			c.elements[i].carrier = len(batch)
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
