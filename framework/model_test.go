package framework_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

// fuse is the life of a simulated process, counted in writes to the store. It
// burns out just before or just after one, and from then on nothing has an effect.
type fuse struct {
	left atomic.Int64 // in half steps
	once sync.Once
	out  chan struct{}
}

var errDead = framework.Unavailable(errors.New("the process is dead"))

func (f *fuse) burn() error {
	if f.left.Add(-1) > 0 {
		return nil
	}
	f.once.Do(func() { close(f.out) })
	return errDead
}

func (f *fuse) step(write func() error) error {
	if err := f.burn(); err != nil {
		return err
	}
	return errors.Join(write(), f.burn())
}

type mortalStore struct {
	driver.Store
	*fuse
}

func (s mortalStore) Inbox(q string) driver.Inbox { return mortalInbox{s.Store.Inbox(q), s.fuse} }
func (s mortalStore) Holds(q string) driver.Holds { return mortalHolds{s.Store.Holds(q), s.fuse} }
func (s mortalStore) Shelf(q string) driver.Shelf { return mortalShelf{s.Store.Shelf(q), s.fuse} }

func (s mortalStore) SaveCursor(ctx context.Context, name string, position int64) error {
	return s.step(func() error { return s.Store.SaveCursor(ctx, name, position) })
}

func (s mortalStore) Records(kind string) driver.Records {
	return mortalRecords{s.Store.Records(kind), s.fuse}
}

type mortalRecords struct {
	driver.Records
	*fuse
}

func (r mortalRecords) Put(ctx context.Context, key string, revision int64, body []byte) error {
	return r.step(func() error { return r.Records.Put(ctx, key, revision, body) })
}

type mortalInbox struct {
	driver.Inbox
	*fuse
}

func (i mortalInbox) Handle(ctx context.Context, m driver.Message, fn driver.TxFunc) (a driver.Admission, err error) {
	err = i.step(func() (err error) { a, err = i.Inbox.Handle(ctx, m, fn); return err })
	return a, err
}

func (i mortalInbox) HandleParked(ctx context.Context, m driver.Message, fn driver.TxFunc) (a driver.Admission, err error) {
	err = i.step(func() (err error) { a, err = i.Inbox.HandleParked(ctx, m, fn); return err })
	return a, err
}

func (i mortalInbox) SetDeaths(ctx context.Context, id string, deaths int) error {
	return i.step(func() error { return i.Inbox.SetDeaths(ctx, id, deaths) })
}

type mortalHolds struct {
	driver.Holds
	*fuse
}

func (h mortalHolds) Park(ctx context.Context, m driver.Message) error {
	return h.step(func() error { return h.Holds.Park(ctx, m) })
}

func (h mortalHolds) SetHead(ctx context.Context, head driver.Head) error {
	return h.step(func() error { return h.Holds.SetHead(ctx, head) })
}

func (h mortalHolds) MarkPoisoned(ctx context.Context, head driver.Head) error {
	return h.step(func() error { return h.Holds.MarkPoisoned(ctx, head) })
}

type mortalShelf struct {
	driver.Shelf
	*fuse
}

func (s mortalShelf) Put(ctx context.Context, due time.Time, messages ...driver.Message) error {
	return s.step(func() error { return s.Shelf.Put(ctx, due, messages...) })
}

func (s mortalShelf) Remove(ctx context.Context, positions ...int64) error {
	return s.step(func() error { return s.Shelf.Remove(ctx, positions...) })
}

// The model: whatever fails, is doubled or crashes, each key's effects are its
// events in order, less those that the operator discarded.
func TestEffectsMatchAModelThroughFailuresDuplicatesAndCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			playModel(t, rand.New(rand.NewPCG(seed, 0)), seed%2 == 0)
		})
	}
}

func playModel(t *testing.T, r *rand.Rand, transactional bool) {
	const queue, crashes = "orders.model", 4
	fates := []string{"ok", "ok", "ok", "ok", "fails once", "fails twice", "redriven", "discarded"}
	var log []driver.Message
	want := map[string][]string{}
	for n := range 30 {
		key, fate := fmt.Sprint("k", r.IntN(4)), fates[r.IntN(len(fates))]
		log = append(log, driver.Message{
			ID: envelope.NewID(), Topic: "orders", Type: "order.paid", Key: key, Time: time.Now(),
			Body: fmt.Appendf(nil, `{"order":%q,"n":%d,"note":%q}`, key, n, fate),
		})
		if fate != "discarded" {
			want[key] = append(want[key], fmt.Sprint(n))
		}
		if r.IntN(8) == 0 { // as from a relay that starts again at its last saved position
			log = append(log, log[max(len(log)-3, 0):]...)
		}
	}

	var redriven sync.Map
	result := func(ctx context.Context, e Paid) error {
		d, _ := framework.DeliveryFrom(ctx)
		_, mended := redriven.Load(d.ID)
		if e.Note == "fails once" && d.Attempt <= 1 || e.Note == "fails twice" && d.Attempt <= 2 ||
			e.Note == "redriven" && !mended || e.Note == "discarded" {
			return errors.New(e.Note)
		}
		return nil
	}
	var mu sync.Mutex
	got := map[string][]string{}
	subscribe := func(f *fuse) fx.Option {
		options := []framework.SubscribeOption{quickRetry(3), framework.Concurrency(1 + r.IntN(4)), framework.OnFunc(func(ctx context.Context, e Paid) error {
			err := errors.Join(f.burn(), result(ctx, e))
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				got[e.Order] = append(got[e.Order], fmt.Sprint(e.N))
			}
			return err
		})}
		if transactional {
			options[2] = framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, e Paid) error {
				_, err := tx.ExecContext(ctx, `INSERT INTO effects SELECT $1 || ' ' || (count(*) + 100) || ' ' || $2 FROM effects`, e.Order, fmt.Sprint(e.N))
				return errors.Join(err, result(ctx, e))
			})
		}
		if r.IntN(2) == 0 { // which makes the inbox be asked at another point
			options = append(options, framework.Middleware(func(next message.HandlerFunc) message.HandlerFunc { return next }))
		}
		return framework.Subscribe(orders, "model", options...)
	}

	s := embeddedSystem(t)
	var store driver.Store
	observer := s.start(t, effects(), fx.Populate(&store))
	for life := range crashes + 1 {
		f := &fuse{out: make(chan struct{})}
		f.left.Store(1 << 40)
		var operator *framework.Operator
		process, err := framework.New("mortal", s.options(), subscribe(f), framework.Logger(slog.New(slog.DiscardHandler)), fx.Populate(&operator),
			fx.Decorate(func(store driver.Store) driver.Store { return mortalStore{store, f} }))
		require.NoError(t, err)
		span := 4 + r.Int64N(90)
		if life > 0 && life < crashes {
			f.left.Store(span)
		}
		require.NoError(t, process.Start(t.Context()))
		if life == 0 { // which must last until the subscription exists
			if crashes > 0 {
				f.left.Store(span)
			}
			require.NoError(t, store.Append(t.Context(), nil, driver.Append{Messages: log}))
		}
		eventually(t, func(c *assert.CollectT) {
			select {
			case <-f.out:
				return
			default:
			}
			// The operator's calls die with the process, and are made again in the next.
			page, _ := operator.ListPoisoned(t.Context(), queue, framework.Filter{}, "", 100)
			for _, m := range page.Messages {
				assert.Contains(t, []string{"redriven", "discarded"}, m.Cause, "a healthy message was poisoned")
				assert.Equal(t, 3, m.Attempts)
				redriven.Store(m.ID, true)
			}
			_, _ = operator.Discard(t.Context(), queue, framework.Filter{Cause: "discarded"})
			_, _ = operator.Redrive(t.Context(), queue, framework.Filter{Cause: "redriven"})
			status, err := operator.Status(t.Context(), queue)
			require.NoError(c, err)
			assert.Zero(c, status.Backlog+status.HeldKeys+status.HeldMessages+status.Poisoned)
		})
		require.NoError(t, process.Stop(t.Context()))
	}

	for _, effect := range observer.effects() {
		var key, place, n string
		_, err := fmt.Sscan(effect, &key, &place, &n)
		require.NoError(t, err)
		got[key] = append(got[key], n)
	}
	if !transactional {
		for key := range got { // a crash may repeat the last message of a key, and no other
			runs := len(got[key])
			got[key] = slices.Compact(got[key])
			assert.LessOrEqual(t, runs-len(got[key]), crashes)
		}
	}
	assert.Equal(t, want, got)
}
