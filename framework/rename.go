package framework

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/inherit"
)

// Rename gives a subscription that no process runs another name, and returns its new queue.
// It keeps its place, inbox, held keys, retries, poison, pause, partitions and waiting messages,
// while producers go on. From then on an app that has the old name does not start.
//
// If it is cut short, neither name can run until it is called again. It refuses a name
// that another subscription has or had, a former name whose queue still has messages, a
// subscription of a [Process], and one whose queue has a name of its own.
func (o *Operator) Rename(ctx context.Context, queue, name string) (renamed string, err error) {
	if renamed, err = o.rename(ctx, queue, name); err != nil {
		return "", fmt.Errorf("rename %s to %s: %w", queue, name, err)
	}
	o.audit(ctx, "subscription renamed to "+renamed, queue, 1)
	return renamed, nil
}

func (o *Operator) rename(ctx context.Context, queue, name string) (string, error) {
	store := o.engine.store
	if store == nil {
		return "", errNoStore
	}
	r, err := o.find(ctx, queue)
	if errors.Is(err, ErrNotFound) {
		// A call that was cut short at its very end has nothing left to do.
		n, failed := loadRecord[naming](ctx, store, namingKind, queue)
		if failed == nil && n.To != "" && strings.HasSuffix("."+n.To, "."+name) {
			return n.To, nil
		}
	}
	if err != nil {
		return "", err
	}
	to := r.Subscription
	to.Name = strings.TrimPrefix(name, to.Topic+".")
	if err := o.checkRenamable(ctx, r.Subscription, to); err != nil {
		return "", err
	}
	return to.Queue(), o.stopped(ctx, queue, []string{to.Queue()}, func(ctx context.Context, r driver.Registration, old naming) error {
		return (&renaming{o, r, to, old}).run(ctx)
	})
}

func (o *Operator) checkRenamable(ctx context.Context, from, to driver.Subscription) error {
	wanted, err := o.engine.interests(ctx, from.Queue())
	switch layout := from.Shape(); {
	case err != nil:
		return err
	case wanted.Process != "":
		return fmt.Errorf("it belongs to the process %s, whose state and deadlines are kept under that name", wanted.Process)
	case layout.Queue.Name != "" || layout.Queue.Existing || layout.Broadcast:
		return errors.New("its queue is not named after it, or is not Millrace's to replace; change the name in the code alone")
	case from.Name == to.Name:
		return errors.New("it has that name already")
	}
	return checkSubscriptionName(to.Name)
}

// renaming is one run of a rename. Each step can be repeated.
type renaming struct {
	*Operator
	from driver.Registration
	to   driver.Subscription
	old  naming
}

func (r *renaming) run(ctx context.Context) error {
	store, from := r.engine.store, r.from.Subscription
	formerly := r.old.Formerly
	if !slices.Contains(formerly, from.Queue()) {
		formerly = append(slices.Clone(formerly), from.Queue())
	}
	command := fmt.Sprintf("rename %s %s", from.Queue(), r.to.Name)
	save := func(ctx context.Context) error {
		return store.Transact(ctx, func(ctx context.Context, _ Tx) error { return r.save(ctx, formerly) })
	}
	var err error
	switch r.old.Unfinished {
	case command:
	case "":
		if err = r.checkUnused(ctx); err == nil {
			r.old.To, r.old.Unfinished = r.to.Queue(), command
			err = save(ctx)
		}
	default:
		err = r.old.refusal()
	}
	if admin, ok := r.engine.broker.(driver.Admin); ok && err == nil {
		if !r.old.Diverted {
			if err = admin.Divert(ctx, from, r.to); err == nil {
				r.old.Diverted = true
				err = save(ctx)
			}
		}
		if err == nil {
			err = r.replaceQueues(ctx, admin, formerly)
		}
	}
	if err != nil {
		return err
	}
	r.old.Unfinished = ""
	err = r.moveStored(ctx, r.from, &r.to, func(ctx context.Context) error { return errors.Join(r.register(ctx), r.save(ctx, formerly)) })
	if err != nil || r.engine.broker == nil {
		return err
	}
	var tidying errgroup.Group // each waits a moment to be sure that a queue is empty
	for _, queue := range r.engine.queues(r.to, r.from.Partitions) {
		tidying.Go(func() error { return r.engine.inheriting().Tidy(ctx, queue) })
	}
	return tidying.Wait()
}

// save records both names, and at the end points the earlier ones to the new one.
func (r *renaming) save(ctx context.Context, formerly []string) (err error) {
	names := map[string]naming{}
	if r.old.Unfinished == "" {
		for _, name := range formerly {
			names[name] = naming{To: r.to.Queue()}
		}
	} else {
		names[r.from.Subscription.Queue()] = r.old
	}
	names[r.to.Queue()] = naming{Formerly: formerly, Unfinished: r.old.Unfinished}
	for name, n := range names {
		err = errors.Join(err, saveRecord(ctx, r.engine.store, namingKind, name, n))
	}
	return err
}

func (r *renaming) checkUnused(ctx context.Context) error {
	queue := r.to.Queue()
	if slices.Contains(r.old.Formerly, queue) {
		return r.checkEmptied(ctx)
	}
	if _, err := r.find(ctx, queue); err == nil {
		return fmt.Errorf("%s has been used; choose another name, or remove that subscription first", queue)
	} else if !errors.Is(err, ErrNotFound) {
		return err
	}
	if n, err := loadRecord[naming](ctx, r.engine.store, namingKind, queue); err != nil {
		return err
	} else if n.refusal() != nil {
		return fmt.Errorf("%s has been used in another rename; choose another name", queue)
	}
	admin, ok := r.engine.broker.(driver.Admin)
	if !ok {
		return nil
	}
	state, err := admin.Inspect(ctx, r.to)
	if err == nil && state.Exists {
		err = fmt.Errorf("%s has been used: the broker has that queue, perhaps for another service", queue)
	}
	return err
}

// checkEmptied fails while the queues of a former name have messages. Those that came since
// are in later queues, and new ones would overtake them.
func (r *renaming) checkEmptied(ctx context.Context) error {
	admin, ok := r.engine.broker.(driver.Admin)
	if !ok {
		return nil
	}
	for _, queue := range r.engine.queues(r.to, r.from.Partitions) {
		if state, err := admin.Inspect(ctx, queue); err != nil {
			return err
		} else if state.Waiting > 0 || state.Consumers > 0 {
			return fmt.Errorf("%s still has messages; run %s until it has handled them, or choose another name", queue.Queue(), r.from.Subscription.Queue())
		}
	}
	return nil
}

// replaceQueues leaves the old queues with their waiting messages, and nothing that leads to them.
func (r *renaming) replaceQueues(ctx context.Context, admin driver.Admin, formerly []string) error {
	err := admin.HandOver(ctx, r.from.Subscription, r.to, formerly)
	for _, queue := range r.engine.queues(r.to, r.from.Partitions) {
		if err == nil {
			err = r.engine.transport.Declare(ctx, queue)
		}
	}
	if err == nil {
		err = r.movePoison(ctx)
	}
	if err != nil {
		return err
	}
	return admin.Erase(ctx, r.from.Subscription)
}

// recentPoison is more than a run that is cut short can have copied and not yet removed.
const recentPoison = 4096

func (r *renaming) movePoison(ctx context.Context) error {
	// The same event may be there twice, from two failures.
	type entry struct{ id, failed string }
	entryOf := func(m driver.Message) entry { return entry{m.ID, failedFrom(m).FailedAt.String()} }
	var copied []entry
	transport := r.engine.transport
	err := transport.Sift(ctx, r.to, func(page []driver.Message) ([]int, error) {
		for _, m := range page {
			copied = append(copied[max(len(copied)-recentPoison, 0):], entryOf(m))
		}
		return nil, nil
	})
	if err != nil {
		return err
	}
	_, err = r.sift(ctx, r.from.Subscription.Queue(), Filter{All: true}, true, func(_ driver.Registration, page []driver.Message) error {
		for _, m := range page {
			if m.ID != "" && slices.Contains(copied, entryOf(m)) {
				continue
			}
			if err := transport.Poison(ctx, r.to, m); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

// register makes the new name the heir of the old one's registration and queues.
func (r *renaming) register(ctx context.Context) error {
	e, queue, next := r.engine, r.to.Queue(), r.from
	next.Subscription = r.to
	err := errors.Join(e.store.Register(ctx, next), e.store.SetPaused(ctx, queue, next.Paused),
		e.store.SetThrough(ctx, queue, next.Through), e.store.Request(ctx, queue, next.Rebuilds, next.Skips))
	heirs := e.queues(r.to, next.Partitions)
	for i, old := range e.queues(r.from.Subscription, next.Partitions) {
		if err == nil && e.broker != nil {
			err = inherit.Bequeath(ctx, e.store, old, heirs[i])
		}
	}
	return err
}

// inheriting returns the broker as an app with a store consumes from it.
func (e *engine) inheriting() inherit.Broker { return inherit.Broker{Broker: e.broker, Store: e.store} }
