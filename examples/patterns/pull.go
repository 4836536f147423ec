package main

import (
	"context"

	"github.com/millrace/millrace/framework"
)

type export struct {
	Table string `json:"table"`
}

func (export) EventType() string { return "export.requested" }

var exports = framework.WorkQueue("exports", export{})

func pull(ctx context.Context, d *demo) error {
	publisher, err := d.start(ctx, "office", framework.Produces(exports))
	if err != nil {
		return err
	}
	if err := publisher.Publish(ctx, exports, export{"orders"}, export{"refunds"}); err != nil {
		return err
	}
	nightly := framework.Subscribe(exports, "nightly", framework.OnFunc(func(_ context.Context, e export) error {
		d.out.Printf("exports %s", e.Table)
		return nil
	}))
	// Each turn is one run of a cron job: it takes what has reached the queue, and returns.
	for left := int64(2); left > 0; {
		pulled, err := framework.Pull(ctx, "exporter", d.plugins, nightly)
		if err != nil {
			return err
		}
		d.out.Printf("pulled %d", pulled.Handled)
		left -= pulled.Handled
	}
	return nil
}
