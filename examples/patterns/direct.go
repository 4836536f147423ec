package main

import (
	"context"

	"github.com/millrace/millrace/framework"
)

type alert struct {
	Severity string `json:"severity"`
	Text     string `json:"text"`
}

func (alert) EventType() string    { return "alert.raised" }
func (a alert) RoutingKey() string { return a.Severity }

// alerts gives each subscription the routing keys that it binds.
var alerts = framework.Direct("alerts", alert{})

func direct(ctx context.Context, d *demo) error {
	tell := func(who string) framework.SubscribeOption {
		return framework.OnFunc(func(_ context.Context, a alert) error {
			d.report("%s gets %s: %s", who, a.Severity, a.Text)
			return nil
		})
	}
	publisher, err := d.start(ctx, "monitor",
		framework.Subscribe(alerts, "pager", framework.Bind("critical"), tell("pager")),
		framework.Subscribe(alerts, "journal", framework.Bind("critical", "warning"), tell("journal")),
	)
	if err != nil {
		return err
	}
	err = publisher.Publish(ctx, alerts, alert{"info", "backup done"}, alert{"warning", "disk at 80%"}, alert{"critical", "disk full"})
	if err != nil {
		return err
	}
	return d.await(ctx, 3)
}
