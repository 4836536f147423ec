package operate

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
)

func TestEveryCommandTakesTheQueueNamesThatAreListed(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		m, limited := &mailer{}, map[string]any{"x-max-length": 1000}
		jobs := framework.WorkQueue("jobs", paid{}).WithQueue(framework.Queue{Arguments: limited})
		send := framework.OnFunc(func(ctx context.Context, e paid) error { return m.send(ctx, nil, e) })
		stop := s.start(fx.Options(
			m.module("own", framework.UseQueue(framework.Queue{Name: "legacy", Classic: true, Arguments: limited})),
			m.module("short", framework.UseQueue(framework.Queue{Arguments: limited})),
			framework.Subscribe(jobs, "worker", send),
		))
		s.ok("doctor")
		s.ok("publish", "orders", "order.paid", `{"order":"a","fail":"no"}`)
		s.ok("publish", "jobs", "order.paid", `{"order":"job","fail":"no"}`)
		queues, ids := []string{"jobs", "legacy", "orders.short"}, map[string]string{}
		for _, queue := range queues {
			ids[queue] = s.awaitPoisoned(queue, 1)[0].ID
		}
		m.mended.Store(true)
		for i, sub := range lines[listed](t, s.ok("subscriptions", "list", "--json")) {
			assert.Equal(t, queues[i], sub.Queue)
			s.ok("poison", "show", sub.Queue, ids[sub.Queue])
			s.ok("poison", "redrive", sub.Queue, ids[sub.Queue])
		}
		m.await(t, "a", "a", "job")
		stop()

		s.fails(console.NotFound, "orders.short", "subscriptions", "rename", "orders.shrot", "brief")
		s.ok("subscriptions", "rename", "orders.short", "brief", "--yes")
		for _, queue := range []string{"jobs", "legacy", "orders.brief"} {
			s.ok("subscriptions", "pause", queue)
			s.ok("doctor", queue)
			s.ok("subscriptions", "remove", queue, "--yes")
		}
		assert.Empty(t, s.ok("subscriptions", "list"))
	})
}
