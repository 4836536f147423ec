package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

// shape is the ledger with other sizes. Its zero fields are as in the first row of [shapeWorkload].
type shape struct{ bytes, keys, subs, writers int }

// parcel is a keyed event of any size.
type parcel struct {
	Key    string `json:"key"`
	Serial int    `json:"serial"`
	Pad    string `json:"pad"`
}

func (parcel) EventType() string  { return "parcel.sent" }
func (p parcel) EventKey() string { return p.Key }

// parcelBytes is the size of a parcel's JSON without its pad.
const parcelBytes = len(`{"key":"00000000","serial":10000000,"pad":""}`)

func shapeWorkload(name string, on stack) workload {
	return workload{widePrefix + name, "plain events with keys; each subscription's handler inserts a row", []side{
		{"100 B, 10,000 keys", 20_000, shape{}.on(on)},
		{"10 KB", 4_000, shape{bytes: 10_000}.on(on)},
		{"1 MB", 100, shape{bytes: 1_000_000}.on(on)},
		{"one hot key", 2_000, shape{keys: 1}.on(on)},
		{"50 subscriptions", 2_000, shape{subs: 50}.on(on)},
		{"one writer", 1_000, shape{writers: 1}.on(on)},
		{"1,000 writers", 20_000, shape{writers: 1000}.on(on)},
	}}
}

func (s shape) on(stack stack) func(context.Context, *trial) error {
	s = shape{cmp.Or(s.bytes, 100), cmp.Or(s.keys, 10_000), cmp.Or(s.subs, 1), cmp.Or(s.writers, writers)}
	return func(ctx context.Context, t *trial) error {
		base, err := stack.build(ctx, t)
		if err != nil {
			return err
		}
		var publisher *framework.Publisher
		var db *framework.DB
		subs := t.shrink(s.subs)
		topic, handled := framework.Fanout("parcels", parcel{}), newTally(t.events, subs)
		options := []fx.Option{base, bookedTable(), fx.Populate(&publisher, &db)}
		for i := range subs {
			name := fmt.Sprint("s", i)
			options = append(options, framework.Subscribe(topic, name, framework.OnTxFunc(func(ctx context.Context, tx framework.Tx, p parcel) error {
				_, err := tx.ExecContext(ctx, insertBooked, name, p.Serial, len(p.Pad))
				handled.count(sale{Serial: p.Serial})
				return err
			})))
		}
		if _, err := t.start(ctx, options...); err != nil {
			return err
		}
		pad := strings.Repeat("a", s.bytes-parcelBytes)
		err = t.flow(ctx, s.writers, handled, func(ctx context.Context, n int) error {
			const stride = 7919 // a prime, so that neighbours' keys lie far apart
			return publisher.Publish(ctx, topic, parcel{fmt.Sprintf("%08d", n*stride%s.keys), firstSerial + n, pad})
		})
		if err != nil {
			return err
		}
		return t.awaitBooked(ctx, db, subs)
	}
}
