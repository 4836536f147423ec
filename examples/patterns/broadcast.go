package main

import (
	"context"

	"github.com/millrace/millrace/framework"
)

type logLine struct {
	Text string `json:"text"`
}

func (logLine) EventType() string { return "log.line" }

var logs = framework.Fanout("logs", logLine{})

func broadcast(ctx context.Context, d *demo) error {
	// Without Broadcast, these two replicas would share the lines between them.
	for _, replica := range []string{"viewer-1", "viewer-2"} {
		_, err := d.start(ctx, replica, framework.Subscribe(logs, "viewer", framework.Broadcast(),
			framework.OnFunc(func(_ context.Context, line logLine) error {
				d.report("%s shows: %s", replica, line.Text)
				return nil
			})))
		if err != nil {
			return err
		}
	}
	publisher, err := d.start(ctx, "deployer", framework.Produces(logs))
	if err != nil {
		return err
	}
	if err := publisher.Publish(ctx, logs, logLine{"deploy started"}, logLine{"deploy finished"}); err != nil {
		return err
	}
	return d.await(ctx, 4)
}
