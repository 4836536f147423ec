package framework

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/feed"
	"github.com/millrace/millrace/internal/partition"
)

// moveStored gives all that the store has of a subscription to another, or with a nil to
// deletes it. last is part of the transaction that ends the old one.
func (o *Operator) moveStored(ctx context.Context, r driver.Registration, to *driver.Subscription, last func(context.Context) error) error {
	store, from := o.engine.store, r.Subscription.Queue()
	names := []string{from, r.Subscription.PoisonQueue()}
	for _, part := range r.Subscription.Split(r.Partitions) {
		names = append(names, part.Queue())
	}
	slices.Sort(names)
	names = slices.Compact(names)
	target := func(name string) string {
		if to == nil {
			return ""
		}
		return to.Queue() + strings.TrimPrefix(name, from)
	}
	for _, name := range names {
		if err := store.Relabel(ctx, name, target(name)); err != nil {
			return err
		}
	}
	return store.Transact(ctx, func(ctx context.Context, _ Tx) error {
		for _, name := range names {
			if err := errors.Join(moveCursors(ctx, store, name, target(name)), moveRecords(ctx, store, name, target(name))); err != nil {
				return err
			}
		}
		return errors.Join(store.Unregister(ctx, from), last(ctx))
	})
}

// moveCursors moves those that are named for a queue after a prefix and a slash.
func moveCursors(ctx context.Context, store driver.Store, from, to string) error {
	cursors, err := store.Cursors(ctx)
	for name, position := range cursors {
		if prefix, queue, _ := strings.Cut(name, "/"); queue == from && err == nil {
			if err = store.RemoveCursor(ctx, name); err == nil && to != "" {
				_, err = store.StartCursor(ctx, prefix+"/"+to, position)
			}
		}
	}
	return err
}

func moveRecords(ctx context.Context, store driver.Store, from, to string) error {
	for kind, carried := range map[string]bool{
		feed.RecordKind: true, partition.ChainKind: true, interestsKind: true, partition.ReplicasKind: false, presenceKind: false,
	} {
		records := store.Records(kind)
		record, err := records.Get(ctx, from)
		if err == nil {
			err = records.Remove(ctx, from)
		}
		if err == nil && carried && to != "" && record.Revision > 0 {
			err = records.Put(ctx, to, 0, record.Body)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
