package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	wmamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/shelving"
)

// transport has two connections. An alarm stops the broker from reading one that
// publishes, so everything else goes over the other.
type transport struct {
	link   *link
	sender *sender
	caller *caller
	// redeclareEvery bounds the life of a deleted binding, of which nobody is told.
	redeclareEvery time.Duration
	// unbound is the queue of a Serve that was refused. It lasts as long as the
	// connection, so the next try takes it up.
	unbound atomic.Pointer[string]

	mu      sync.Mutex
	queues  map[string]*queue
	packers sync.Map // by name, the *packer of each topic that is packed
	topics  sync.Map // by name, the driver.Topic of each that has been declared
}

// queue is what this process knows of a subscription.
type queue struct {
	declared atomic.Pointer[driver.Subscription]
	inHand   atomic.Pointer[atomic.Int64]
	// survived is the id of a suspect that this process had in hand when its
	// connection ended.
	survived atomic.Pointer[string]
	sifting  chan struct{}
	private  privateQueue
}

var _ driver.Broker = (*transport)(nil)

func newTransport(config wmamqp.ConnectionConfig, app string, log *slog.Logger) (*transport, error) {
	consuming, err := newLink(config, app+" consumer", log)
	if err != nil {
		return nil, err
	}
	publishing, err := newLink(config, app+" publisher", log)
	if err != nil {
		return nil, err
	}
	return &transport{
		link: consuming, sender: newSender(publishing), caller: newCaller(publishing),
		redeclareEvery: 30 * time.Second, queues: map[string]*queue{},
	}, nil
}

func (t *transport) close() {
	var both sync.WaitGroup
	both.Go(t.sender.close)
	both.Go(t.link.close)
	both.Wait()
	for _, p := range t.packers.Range {
		p.(*packer).Wait()
	}
}

func (t *transport) queue(sub driver.Subscription) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.queues[sub.Queue()] == nil {
		t.queues[sub.Queue()] = &queue{sifting: make(chan struct{}, 1)}
	}
	return t.queues[sub.Queue()]
}

func (*transport) System() string { return "rabbitmq" }

func (t *transport) Ping(ctx context.Context) error {
	_, err := t.link.get(ctx)
	return err
}

func (t *transport) Declare(ctx context.Context, sub driver.Subscription) (err error) {
	q := t.queue(sub)
	if sub.Shape().Broadcast {
		err = q.private.declare(ctx, t.link, sub.Shape())
	} else {
		err = t.link.withChannel(ctx, func(ch *amqp.Channel) error { return declareSubscription(ch, sub) })
	}
	if err == nil {
		q.declared.Store(&sub)
	}
	return err
}

// nameOf returns what the broker calls a subscription's queue. That is empty for a
// broadcast that this process has not declared.
func (t *transport) nameOf(sub driver.Subscription) string {
	if sub.Shape().Broadcast {
		return t.queue(sub).private.get()
	}
	return sub.Queue()
}

func (t *transport) Remove(ctx context.Context, sub driver.Subscription) error {
	t.queue(sub).declared.Store(nil)
	name := t.nameOf(sub)
	if name == "" || sub.Shape().Queue.Existing {
		return nil
	}
	return t.link.withChannel(ctx, func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(name, false, false, false)
		return err
	})
}

func (t *transport) Requeue(ctx context.Context, sub driver.Subscription, delay time.Duration, messages ...driver.Message) error {
	if delay <= 0 {
		return t.sendTo(ctx, sub, sub.Queue(), messages...)
	}
	step := delayStep(delay)
	declare := func(ch *amqp.Channel) error { return declareDelay(ch, step) }
	if sub.Ordered { // whose queue is bound only if it is ever needed
		if err := t.link.withChannel(ctx, func(ch *amqp.Channel) error { return bindDue(ch, sub) }); err != nil {
			return err
		}
	}
	return t.deliver(ctx, delayName(step), sub.Queue(), declare, messages)
}

func (t *transport) Poison(ctx context.Context, sub driver.Subscription, m driver.Message) error {
	return t.sendTo(ctx, sub, sub.PoisonQueue(), m)
}

// sendTo puts messages straight into one of a subscription's queues.
func (t *transport) sendTo(ctx context.Context, sub driver.Subscription, queue string, messages ...driver.Message) error {
	return t.deliver(ctx, "", queue, func(ch *amqp.Channel) error { return declareSubscription(ch, sub) }, messages)
}

// deliver publishes messages that must reach a queue. If it is gone, it is declared
// and they are sent again.
func (t *transport) deliver(ctx context.Context, exchange, key string, declare func(*amqp.Channel) error, messages []driver.Message) error {
	batch := make([]outgoing, len(messages))
	for i, m := range messages {
		batch[i] = outgoing{key, encode(m)}
	}
	prepare := func(ctx context.Context) error {
		if exchange == "" {
			return nil
		}
		return t.link.withChannel(ctx, declare)
	}
	returned, err := t.sender.publish(ctx, exchange, prepare, batch)
	if err == nil && returned > 0 {
		if err = t.link.withChannel(ctx, declare); err == nil {
			returned, err = t.sender.publish(ctx, exchange, prepare, batch)
		}
		if err == nil && returned > 0 {
			err = failure.Outage(errors.New("the queue is gone"))
		}
	}
	if err != nil {
		return fmt.Errorf("send to %s: %w", key, err)
	}
	return nil
}

func (t *transport) Consume(ctx context.Context, sub driver.Subscription, to driver.Receiver) error {
	if err := t.Declare(ctx, sub); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	in := &intake{transport: t, ctx: ctx, sub: sub, to: to, room: make(chan struct{}, 1)}
	t.queue(sub).inHand.Store(&in.inHand)
	defer t.queue(sub).inHand.Store(nil)

	group.Go(func() error {
		for again.Sleep(ctx, t.redeclareEvery, nil) {
			if err := t.Declare(ctx, sub); err != nil && ctx.Err() == nil {
				t.link.log.WarnContext(ctx, "cannot check the topology", "subscription", sub.Queue(), "error", err)
			}
		}
		return nil
	})
	connected := sync.OnceFunc(to.Connected)
	cleared := make(chan struct{})
	if sub.CountDeaths {
		group.Go(func() error {
			return t.consumeSuspects(ctx, sub, to, connected, sync.OnceFunc(func() { close(cleared) }))
		})
	} else {
		close(cleared)
	}
	group.Go(func() error {
		select {
		case <-cleared:
		case <-ctx.Done():
			return nil
		}
		return consumer{
			queue: t.nameOf(sub), prefetch: cmp.Or(sub.Shape().Prefetch, driver.Prefetch), single: isSingle(sub), connected: connected,
			deliver: in.deliver, leaving: in.leave,
		}.run(ctx, t.link)
	})
	return group.Wait()
}

func (t *transport) Depth(ctx context.Context, sub driver.Subscription) (driver.Depth, error) {
	waiting, err := t.ready(ctx, t.nameOf(sub))
	if err != nil {
		return driver.Depth{}, err
	}
	if sub.CountDeaths {
		suspects, err := t.ready(ctx, suspectsQueue(sub))
		if err != nil {
			return driver.Depth{}, err
		}
		waiting += suspects
	}
	if inHand := t.queue(sub).inHand.Load(); inHand != nil {
		waiting += inHand.Load()
	}
	if shelving.Keeps(sub) {
		return driver.Depth{Waiting: waiting}, nil
	}
	poisoned, err := t.ready(ctx, sub.PoisonQueue())
	return driver.Depth{Waiting: waiting, Poisoned: poisoned}, err
}

// ready counts the messages of a queue that no consumer has. A missing queue has none.
func (t *transport) ready(ctx context.Context, queue string) (int64, error) {
	if queue == "" {
		return 0, nil
	}
	state, _, err := t.lookUp(ctx, queue)
	return int64(state.Messages), err
}
