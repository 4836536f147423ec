// Package feed owns the completeness of an ordered queue. It stands between the
// transport and the gate, and knows which logged events the queue has dealt with.
// Each event names the one before it, so the feed sees a gap, fills it from history
// and only then lets the live events on. A first catch-up and a rebuild are the
// same thing, with a gap that starts at the beginning.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/failure"
	"github.com/millrace/millrace/internal/history"
	"github.com/millrace/millrace/internal/wake"
)

// Acknowledgements wait for the progress to be saved, so that the transport never
// forgets an event that the feed would take for lost. These bound that wait.
const (
	saveLinger = 50 * time.Millisecond
	saveBatch  = driver.Prefetch / 4
)

// Config connects a feed.
type Config struct {
	Subscription driver.Subscription
	Store        driver.Store
	Archive      *history.Archive
	Log          *slog.Logger
	// Wants reports whether a message is for one of the queue's handlers.
	Wants func(driver.Message) bool
	// Next takes the messages that are to be handled, in order. It must not block.
	Next func(driver.Delivery)
	// Bulk, if set, handles a prefix of messages in one transaction, in which it also
	// calls commit with the prefix's length. After an error they go to Next.
	Bulk func(messages []driver.Message, commit func(ctx context.Context, n int) error) error
	// Sparse means that the queue is not meant to get every event, so none is looked for.
	Sparse bool
	// Skips returns the number of requests to give up on history.
	Skips func() int64
}

// Feed serves one stretch of consuming, by whoever holds the queue.
type Feed struct {
	Config
	changed, due wake.Signal
	// saving is held from reading the progress until it is stored.
	saving sync.Mutex

	mu       sync.Mutex
	progress Progress // without Logs
	logs     map[string]*cursor
	dirty    bool
	acks     []func()

	connected bool
	session   int // counts the losses of the transport
	arrivals  int
	// catching keeps deliveries in kept until the logs with a target have been read.
	catching bool
	kept     []driver.Delivery
}

// cursor is a [Cursor] with its open events told apart.
type cursor struct {
	received, target int64
	time             time.Time
	inHand           map[int64]struct{}
	// missing, in order, were handed to an earlier session and should come again.
	missing []int64
	// forgiven accepts the next event whatever came before it.
	forgiven bool
	// doubt is the time of an event that looks as if its log had been restored.
	doubt time.Time
}

// toEnd is the target of a log whose end is not known.
const toEnd = 1 << 62

// New returns a feed that goes on from progress.
func New(config Config, progress Progress) *Feed {
	f := &Feed{Config: config, progress: progress, logs: map[string]*cursor{}, catching: progress.Behind}
	for log, saved := range progress.Logs {
		c := f.cursor(log)
		c.received, c.time, c.missing = saved.Received, saved.Time, slices.Sorted(slices.Values(saved.Open))
		if progress.Behind {
			c.target = toEnd
		}
	}
	if f.progress.Logs = nil; progress.Waiting == "" {
		f.progress.Skips = f.Skips()
	}
	f.setWaiting("")
	return f
}

func (f *Feed) cursor(log string) *cursor {
	if f.logs[log] == nil {
		f.logs[log] = &cursor{time: f.progress.Since, inHand: map[int64]struct{}{}}
	}
	return f.logs[log]
}

// Connected says that a session of the transport has begun.
func (f *Feed) Connected() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.connected = true
	f.changed.Fire()
}

// Lost says that a session has ended. drop removes what Next was given and has not started.
func (f *Feed) Lost(drop func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	drop()
	f.connected, f.kept = false, nil
	f.session++
	for _, c := range f.logs {
		c.missing = slices.AppendSeq(c.missing, maps.Keys(c.inHand))
		slices.Sort(c.missing)
		clear(c.inHand)
	}
	f.changed.Fire()
}

// Receive takes a delivery from the transport.
func (f *Feed) Receive(d driver.Delivery) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.arrivals++
	f.receive(d)
}

func (f *Feed) receive(d driver.Delivery) {
	m := d.Message
	switch {
	case f.catching:
		f.kept = append(f.kept, d)
	case m.Place.Log == "" && m.Headers[failure.HeaderPoisoned] != "" && failure.RecordOf(m).At.Before(f.progress.RebuiltAt):
		d.Ack() // a redrive from before the rebuild, which has covered its event
	case m.Place.Log == "" && f.Wants(m):
		f.Next(d)
	case m.Place.Log == "":
		d.Ack()
	case f.gapBefore(m):
		f.Log.Info("events may be missing from the queue; reading them from history", "log", m.Place.Log, "before", m.Place.Position)
		f.want(m.Place.Log, m.Place.Position)
		f.kept = append(f.kept, d)
	default:
		if d, fresh := f.track(d); fresh {
			f.Next(d)
		} else {
			f.ackOnSave(d.Ack)
		}
	}
}

// owed reports whether an event of a log that the feed does not know is the subscription's.
func (f *Feed) owed(event driver.Mark) bool {
	return event.Position > 0 && !event.Time.Before(f.progress.Since)
}

func (f *Feed) gapBefore(m driver.Message) bool {
	place, c := m.Place, f.logs[m.Place.Log]
	if c == nil {
		return f.owed(place.Previous)
	}
	self := driver.Mark{Position: place.Position, Time: m.Time}
	if !c.forgiven {
		return c.rewound(self) || c.rewound(place.Previous) ||
			place.Previous.Position > c.received || len(c.missing) > 0 && c.missing[0] < place.Position
	}
	c.missing = slices.DeleteFunc(c.missing, func(position int64) bool { return position < place.Position })
	if place.Position > c.received || c.rewound(self) {
		c.received, c.missing, c.forgiven = place.Position-1, nil, false
	}
	return false
}

// rewound reports whether an event is newer than all that were received and yet at a
// position among them, as after its log was restored from a backup.
func (c *cursor) rewound(event driver.Mark) bool {
	if event.Position == 0 || event.Position > c.received || !event.Time.After(c.time) {
		return false
	}
	c.doubt = event.Time
	return true
}

// track reports whether a logged event is still to be handled. If so, it returns the
// delivery to pass on.
func (f *Feed) track(d driver.Delivery) (driver.Delivery, bool) {
	position, c := d.Message.Place.Position, f.cursor(d.Message.Place.Log)
	if c.forget(position) {
		d.Redelivered = true
	} else if position <= c.received {
		return d, false
	}
	if c.pass(position, d.Message.Time); !f.Wants(d.Message) {
		return d, false
	}
	c.inHand[position] = struct{}{}
	ack := d.Ack
	d.Message.Place = driver.Place{}
	d.Ack = func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		c.forget(position)
		delete(c.inHand, position)
		if f.ackOnSave(ack); f.catching {
			f.changed.Fire()
		}
	}
	return d, true
}

// forget takes a position out of missing, and reports whether it was there.
func (c *cursor) forget(position int64) bool {
	i, found := slices.BinarySearch(c.missing, position)
	if found {
		c.missing = slices.Delete(c.missing, i, i+1)
	}
	return found
}

func (c *cursor) pass(position int64, at time.Time) {
	if c.received = max(c.received, position); at.After(c.time) {
		c.time = at
	}
}

func (c *cursor) saved() Cursor {
	saved := Cursor{Received: c.received, Time: c.time, Open: slices.AppendSeq(slices.Clone(c.missing), maps.Keys(c.inHand))}
	if c.target != toEnd {
		saved.Target = c.target
	}
	return saved
}

func (f *Feed) ackOnSave(ack func()) {
	f.acks = append(f.acks, ack)
	if f.touch(); len(f.acks) == saveBatch {
		f.due.Fire()
	}
}

// touch says that the progress needs saving.
func (f *Feed) touch() {
	if !f.dirty {
		f.dirty = true
		f.due.Fire()
	}
}

// snapshot returns the progress as it stands. The caller holds mu.
func (f *Feed) snapshot() Progress {
	p := f.progress
	p.Logs = make(map[string]Cursor, len(f.logs))
	for log, c := range f.logs {
		p.Logs[log] = c.saved()
	}
	return p
}

// Save stores the progress, and then sends the acknowledgements that it covers.
func (f *Feed) Save(ctx context.Context) error {
	f.saving.Lock()
	defer f.saving.Unlock()
	f.mu.Lock()
	p, acks, dirty := f.snapshot(), f.acks, f.dirty
	f.acks, f.dirty = nil, false
	f.mu.Unlock()
	if !dirty {
		return nil
	}

	err := p.save(ctx, f.Store, f.Subscription)
	f.mu.Lock()
	if err == nil {
		f.progress.revision++
	} else {
		f.acks, f.dirty = append(acks, f.acks...), true
	}
	f.mu.Unlock()
	for i := 0; i < len(acks) && err == nil; i++ {
		acks[i]()
	}
	return err
}

// persist saves through an outage. It fails if the queue has been taken over.
func (f *Feed) persist(ctx context.Context) (err error) {
	// A write that is cut off may still commit, and the last Save would then conflict.
	lingering, cancel := again.Linger(ctx, time.Second)
	defer cancel()
	_ = again.Until(ctx, f.Log, "save the subscription's progress", func() error {
		if err = f.Save(lingering); errors.Is(err, driver.ErrConflict) {
			return nil
		}
		return err
	})
	return err
}

// Run keeps the progress saved and the gaps filled. It returns nil when ctx ends.
// After an error the feed is of no more use.
func (f *Feed) Run(ctx context.Context) error {
	group, live := errgroup.WithContext(ctx)
	group.Go(func() error { return f.keepSaved(live) })
	group.Go(func() error { return f.keepFilled(live) })
	if !f.Sparse {
		group.Go(func() error { return f.watchTail(live) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func (f *Feed) keepSaved(ctx context.Context) error {
	for {
		if err := f.await(ctx, &f.due, func() bool { return f.dirty }); err != nil {
			return err
		}
		lingering, cancel := context.WithTimeout(ctx, saveLinger)
		_ = f.await(lingering, &f.due, func() bool { return len(f.acks) >= saveBatch })
		cancel()
		if err := f.persist(ctx); err != nil {
			return err
		}
	}
}

// await waits for a condition, which it checks under mu whenever signal fires.
func (f *Feed) await(ctx context.Context, signal *wake.Signal, met func() bool) error {
	for ctx.Err() == nil {
		f.mu.Lock()
		ok, next := met(), signal.Next()
		f.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// locked runs change under mu.
func (f *Feed) locked(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}
