package rabbitmq

import (
	"context"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
)

// ackLinger is how long an acknowledgement waits for company, for each message of the
// prefetch: 25 ms in all as a rule, and less where a few unsent ones would keep the next
// message away. Each one that is sent costs a quorum queue a replicated write, and one
// can stand for many.
const ackLinger = 50 * time.Microsecond

// acker gathers the acknowledgements of one channel.
type acker struct {
	channel *amqp.Channel
	// batch is the number that is sent without lingering.
	batch      int
	linger     time.Duration
	some, full chan struct{}

	mu      sync.Mutex
	acks    []uint64
	rejects []rejection

	// Every tag up to floor is settled, and so are those in above.
	floor uint64
	above map[uint64]struct{}
}

type rejection struct {
	tag     uint64
	requeue bool
}

func newAcker(channel *amqp.Channel, prefetch int) *acker {
	return &acker{
		channel: channel, batch: max(prefetch/4, 1), linger: time.Duration(min(prefetch, driver.Prefetch)) * ackLinger, above: map[uint64]struct{}{},
		some: make(chan struct{}, 1), full: make(chan struct{}, 1),
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// ack takes each tag once: the broker closes the channel on one that it does not know.
func (a *acker) ack(tag uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.acks = append(a.acks, tag)
	if len(a.acks) == 1 {
		signal(a.some)
	}
	if len(a.acks) == a.batch {
		signal(a.full)
	}
}

func (a *acker) reject(tag uint64, requeue bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.rejects = append(a.rejects, rejection{tag, requeue})
	signal(a.some)
	signal(a.full)
}

// run sends acknowledgements until stop ends, and then the last ones.
func (a *acker) run(stop context.Context) {
	for live := true; live; a.flush() {
		select {
		case <-a.some:
		case <-stop.Done():
		}
		live = again.Sleep(stop, a.linger, a.full)
	}
}

// flush ignores errors: they mean that the channel has closed, which the consumer
// notices, and that the messages come again.
func (a *acker) flush() {
	a.mu.Lock()
	acks, rejects := a.acks, a.rejects
	a.acks, a.rejects = nil, nil
	a.mu.Unlock()

	for _, r := range rejects {
		_ = a.channel.Reject(r.tag, r.requeue)
		a.above[r.tag] = struct{}{}
	}
	for _, tag := range acks {
		a.above[tag] = struct{}{}
	}
	for {
		if _, ok := a.above[a.floor+1]; !ok {
			break
		}
		a.floor++
		delete(a.above, a.floor)
	}
	slices.Sort(acks)
	covered, _ := slices.BinarySearch(acks, a.floor+1)
	if covered > 0 {
		_ = a.channel.Ack(acks[covered-1], true)
	}
	for _, tag := range acks[covered:] {
		_ = a.channel.Ack(tag, false)
	}
}
