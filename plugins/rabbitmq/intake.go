package rabbitmq

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/envelope"
)

// intake hands a queue's messages to a receiver as events, and never has more than a
// prefetch of those in hand, however many each message holds.
type intake struct {
	*transport
	ctx context.Context
	sub driver.Subscription
	to  driver.Receiver

	inHand atomic.Int64
	room   chan struct{}
	// begun has the *openPack of each pack that has events left.
	begun sync.Map
}

// openPack is a pack that is acknowledged with its last event.
type openPack struct {
	events []driver.Message
	acked  []atomic.Bool
	left   atomic.Int64
	ack    func()
}

func (in *intake) deliver(d amqp.Delivery, acks *acker) error {
	m, tag := received(in.sub, d), d.DeliveryTag
	events, packed := envelope.Unpack(m)
	if in.sub.CountDeaths && (deliveryCount(d) >= suspectAfter || isUncounted(in.sub, d)) {
		ack := func() { acks.ack(tag) }
		switch {
		case deliveryCount(d) < suspectAfter && !packed:
			return in.countDeath(in.ctx, in.sub, m, ack)
		case deliveryCount(d) < suspectAfter:
			return in.move(in.ctx, in.sub, in.sub.Queue(), ack, events...)
		case !packed:
			events = []driver.Message{m}
		}
		return in.toSuspects(in.ctx, in.sub, ack, events...)
	}
	if !packed {
		return in.hand(driver.Delivery{Message: m, Redelivered: d.Redelivered}, acks, new(atomic.Bool), func() { acks.ack(tag) })
	}

	p := &openPack{events: events, acked: make([]atomic.Bool, len(events)), ack: func() { acks.ack(tag) }}
	if len(events) == 0 {
		p.ack()
		return nil
	}
	p.left.Store(int64(len(events)))
	in.begun.Store(p, nil)
	settle := func() {
		if p.left.Add(-1) == 0 {
			in.begun.Delete(p)
			p.ack()
		}
	}
	for i, event := range events {
		if err := in.hand(driver.Delivery{Message: event, Redelivered: d.Redelivered, Follows: i > 0}, acks, &p.acked[i], settle); err != nil {
			return err
		}
	}
	return nil
}

// hand waits for room, and gives the receiver an event whose first Ack calls settle.
func (in *intake) hand(d driver.Delivery, acks *acker, acked *atomic.Bool, settle func()) error {
	for in.inHand.Load() >= driver.Prefetch {
		if !again.Sleep(in.ctx, time.Second, in.room) {
			return in.ctx.Err()
		}
		if acks.channel.IsClosed() {
			return classify(errors.New("the channel has closed"))
		}
	}
	in.inHand.Add(1)
	d.Ack = func() {
		if !acked.Swap(true) {
			if in.inHand.Add(-1) == driver.Prefetch-1 {
				signal(in.room)
			}
			settle()
		}
	}
	in.to.Receive(d)
	return nil
}

// leave sends back, one by one, the rest of each pack that is partly handled. The whole
// of it would come again, and an unordered subscription has no inbox to skip the others.
func (in *intake) leave(func()) {
	if in.sub.Ordered || in.sub.Shape().Broadcast {
		return
	}
	var moves sync.WaitGroup
	defer moves.Wait()
	for key := range in.begun.Range {
		p := key.(*openPack)
		var rest []driver.Message
		for i := range p.events {
			if !p.acked[i].Swap(true) {
				rest = append(rest, p.events[i])
			}
		}
		if 0 < len(rest) && len(rest) < len(p.events) {
			moves.Go(func() { _ = in.move(in.ctx, in.sub, in.sub.Queue(), p.ack, rest...) }) // failing that, all come again
		}
	}
}
