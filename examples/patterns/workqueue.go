package main

import (
	"context"

	"github.com/millrace/millrace/framework"
)

type sendEmail struct {
	To string `json:"to"`
}

func (sendEmail) EventType() string { return "email.send" }

// emails is one durable queue of that name. Each job goes to one worker.
var emails = framework.WorkQueue("emails", sendEmail{})

func workQueue(ctx context.Context, d *demo) error {
	publisher, err := d.start(ctx, "signup", framework.Produces(emails))
	if err != nil {
		return err
	}
	// Jobs wait in the queue until there is a worker.
	err = publisher.Publish(ctx, emails, sendEmail{"sales@example.com"}, sendEmail{"support@example.com"}, sendEmail{"billing@example.com"})
	if err != nil {
		return err
	}
	for _, worker := range []string{"worker-1", "worker-2"} {
		_, err := d.start(ctx, worker, framework.Subscribe(emails, "mailer",
			framework.Concurrency(1), // a busy worker leaves the next job to the other
			framework.OnFunc(func(_ context.Context, job sendEmail) error {
				d.report("%s writes to %s", worker, job.To)
				return nil
			})))
		if err != nil {
			return err
		}
	}
	return d.await(ctx, 3)
}
