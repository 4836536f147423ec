package framework_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
)

func TestRemoveLeavesNothingThroughDeaths(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		books, split := &clerk{}, framework.Partitions(2)
		producer, old := s.start(t, framework.Produces(orders)), s.start(t, books.as("email", split))
		producer.publish(Paid{Order: "done"}, Paid{Order: "bad", Note: "poison"}, Paid{Order: "bad", N: 1})
		old.await("orders.email", func(s framework.Status) bool { return s.Poisoned == 1 && s.HeldMessages == 1 && s.Backlog == 0 })
		old.stop()
		producer.publish(Paid{Order: "waiting"})
		producer.awaitSent()

		operator, no := s.dying(t), errors.New("no")
		require.ErrorIs(t, operator.Remove(t.Context(), "orders.email", func(messages int64) error {
			assert.EqualValues(t, 3, messages)
			return no
		}), no)
		producer.awaitPoisoned("orders.email", 1)
		remove := func() error { return operator.Remove(t.Context(), "orders.email", func(int64) error { return nil }) }
		for err := remove(); err != nil; err = remove() {
			require.ErrorIs(t, err, errDied)
			s.refuses(t, "millrace subscriptions remove orders.email", books.as("email", split))
		}

		s.awaitGone(t, "orders.email", "orders.email.2of2", "orders.email.poison")
		for table, column := range map[string]string{
			"inbox": "queue", "parked": "queue", "shelved": "shelf", "cursors": "name", "records": "key", "subscriptions": "queue",
		} {
			var left int
			require.NoError(t, producer.db.QueryRowContext(t.Context(), "SELECT count(*) FROM millrace_"+table+" WHERE "+column+" LIKE '%email%'").Scan(&left))
			assert.Zero(t, left, table)
		}
		s.start(t, books.as("email"))
		producer.publish(Paid{Order: "bad", N: 2})
		books.await(t, map[string][]int{"done": {0}, "bad": {2}})
	})
}

func TestRemoveSparesAQueueThatOthersOwn(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	channel := s.client(t)
	_, err := channel.QueueDeclare("theirs", true, false, false, false, nil)
	require.NoError(t, err)
	s.start(t, new(clerk).as("email", framework.UseQueue(framework.Queue{Name: "theirs", Existing: true}))).stop()
	require.NoError(t, channel.Publish("", "theirs", false, false, amqp.Publishing{}))
	operator := s.start(t, framework.Passive())
	operator.await("theirs", func(s framework.Status) bool { return s.Backlog == 1 })
	require.NoError(t, operator.operator.Remove(t.Context(), "theirs", func(messages int64) error {
		assert.Zero(t, messages)
		return nil
	}))
	queue, err := channel.QueueDeclarePassive("theirs", true, false, false, false, nil)
	require.NoError(t, err)
	assert.Equal(t, 1, queue.Messages)
}

func TestOnlyASubscriptionThatWasLeftOutIsOrphaned(t *testing.T) {
	t.Parallel()
	s, books := embeddedSystem(t), &clerk{}
	watcher := s.start(t, framework.Passive())
	run := func(names ...string) *app {
		a := s.start(t, books.as(names[0]), books.as(names[1]))
		for _, name := range names {
			watcher.await("orders."+name, func(s framework.Status) bool { return s.App == "test" && s.Orphaned == "" })
		}
		return a
	}
	// Another process of the app has subscriptions of its own, and is down.
	s.start(t, framework.Subscribe(ledger, "audit", framework.OnFunc(func(context.Context, Booked) error { return nil }))).stop()
	run("email", "sales").stop()

	next := run("email", "loyalty")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, next.log.String(), "queues=[orders.sales]") })
	assert.Equal(t, 1, strings.Count(next.log.String(), "orphaned"))
	watcher.await("orders.sales", func(s framework.Status) bool { return s.Orphaned == "test has since started without it" })
	watcher.await("ledger.audit", func(s framework.Status) bool { return s.Orphaned == "" })
	next.stop()
	run("email", "sales").stop()

	_, err := watcher.db.ExecContext(t.Context(), `DELETE FROM millrace_records WHERE kind = 'presence';
		UPDATE millrace_subscriptions SET through = through - 7200e6`)
	require.NoError(t, err)
	watcher.await("ledger.audit", func(s framework.Status) bool { return s.Orphaned == "no process has run it for 2h0m0s" })
}

func TestAProjectionThatIsRemovedAndAddedAgainCountsNothingTwice(t *testing.T) {
	t.Parallel()
	s, books := embeddedSystem(t), &clerk{}
	old := s.start(t, books.projection("sales"))
	old.publish(Paid{Order: "a"})
	books.await(t, map[string][]int{"a": {0}})
	old.stop()
	require.NoError(t, s.start(t, framework.Passive()).operator.Remove(t.Context(), "orders.sales", func(int64) error { return nil }))

	next := s.start(t, books.projection("sales"))
	next.publish(Paid{Order: "a", N: 1})
	next.await("orders.sales", func(s framework.Status) bool { return !s.CatchingUp && s.Backlog == 0 })
	books.await(t, map[string][]int{"a": {0, 1}})
}

func TestASubscriptionThatIsPulledIsNoOrphanBetweenItsRuns(t *testing.T) {
	t.Parallel()
	s := embeddedSystem(t)
	_, err := framework.Pull(t.Context(), "nightly", s.options(), new(clerk).as("report"))
	require.NoError(t, err)
	watcher := s.start(t, framework.Passive())
	orphanedAfter := func(idle time.Duration) string {
		_, err := watcher.db.ExecContext(t.Context(), fmt.Sprint(`DELETE FROM millrace_records WHERE kind = 'presence';
			UPDATE millrace_subscriptions SET through = `, time.Now().Add(-idle).UnixMicro()))
		require.NoError(t, err)
		status, err := watcher.operator.Status(t.Context(), "orders.report")
		require.NoError(t, err)
		return status.Orphaned
	}
	assert.Empty(t, orphanedAfter(31*24*time.Hour))
	assert.Contains(t, orphanedAfter(33*24*time.Hour), "no process has run it")
}
