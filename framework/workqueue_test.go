package framework_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
)

func emailsFor(role string) *framework.Topic {
	return framework.WorkQueue("emails", Paid{}, Shipped{}).WithQueue(framework.Queue{Classic: role == "classic worker"})
}

func childWorker(role string) fx.Option { return childOn(emailsFor(role), "unordered") }

func TestJobsWaitForTheirFirstWorkerAndNoneIsSkipped(t *testing.T) {
	everyTransport(t, func(t *testing.T, s system) {
		emails := emailsFor("worker")
		jobs, want := payments(20)
		s.start(t, framework.Produces(emails)).send(emails, append(jobs, Shipped{"nobody's"})...)
		var seen journal
		worker := s.start(t, framework.Subscribe(emails, "sender", framework.OnFunc(seen.paid)))
		assert.ElementsMatch(t, want, seen.await(t, 20))
		assert.Contains(t, worker.awaitPoisoned("emails", 1)[0].Cause, `no handler for "order.shipped"`)
	})
}

func TestABusyWorkerLeavesTheRestToOthers(t *testing.T) {
	t.Parallel()
	s, emails := system{amqp: rabbit.VHost(t)}, emailsFor("worker")
	var stuck, free journal
	release := make(chan struct{})
	defer close(release)
	a := s.start(t, framework.Subscribe(emails, "sender", framework.Concurrency(2), framework.OnFunc(func(ctx context.Context, e Paid) error {
		_ = stuck.paid(ctx, e)
		<-release
		return nil
	})))
	jobs, want := payments(30)
	a.send(emails, jobs...)
	stuck.await(t, 2)
	s.start(t, framework.Subscribe(emails, "sender", framework.OnFunc(free.paid)))
	assert.ElementsMatch(t, want, append(free.await(t, 28), stuck.all()...))
}

func TestAKilledWorkerLosesNoJob(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"worker", "classic worker"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			s := system{amqp: rabbit.VHost(t)}
			jobs, want := slowPayments(200, 40)
			s.start(t).send(emailsFor(role), jobs...)
			victim := s.child(t, role)
			eventually(t, func(c *assert.CollectT) { assert.Greater(c, len(printed(victim, "began")), 8) })
			require.NoError(t, victim.Kill())
			require.NotSubset(t, printed(victim, "ended"), printed(victim, "began"), "it died with jobs in hand")
			heir := s.child(t, role)
			eventually(t, func(c *assert.CollectT) {
				assert.Subset(c, slices.Concat(printed(victim, "ended"), printed(heir, "ended")), want)
			})
		})
	}
}

func TestAJobThatKillsItsWorkersIsPoisonedFromAClassicQueue(t *testing.T) {
	t.Parallel()
	const role = "classic worker"
	s := system{amqp: rabbit.VHost(t)}
	s.start(t).send(emailsFor(role), Paid{Order: "killer"})
	client := s.client(t)
	s.surviveKiller(t, role, func() bool {
		queue, err := client.QueueDeclare("emails.poison", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 1_000_000})
		require.NoError(t, err)
		return queue.Messages == 1
	})
}

func TestAMessageWithoutAnIDThatKillsTheProcessIsPoisoned(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	s.start(t, childMail("ordered")).stop()
	client := s.client(t)
	require.NoError(t, client.Publish("orders", "", false, false, amqp.Publishing{Type: "order.paid", Body: []byte(`{"order":"killer"}`)}))
	s.surviveKiller(t, "ordered", func() bool {
		queue, err := client.QueueDeclarePassive("orders.mail.poison", true, false, false, false, nil)
		require.NoError(t, err)
		return queue.Messages == 1
	})
}

// surviveKiller restarts a child that keeps dying until its message is poisoned.
func (s system) surviveKiller(t *testing.T, role string, poisoned func() bool) {
	child, deaths := s.child(t, role), 0
	for deadline := time.Now().Add(patience); !poisoned(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline) && deaths < 10, "it is not poisoned after %d deaths", deaths)
		select {
		case <-child.Exited():
			child, deaths = s.child(t, role), deaths+1
		default:
		}
	}
	assert.Positive(t, deaths)
}

func TestPullTakesWhatWaitsAndNoMore(t *testing.T) {
	everyTransport(t, func(t *testing.T, s system) {
		emails := emailsFor("worker")
		producer := s.start(t, framework.Produces(emails))
		var seen journal
		var more atomic.Bool
		pull := func() framework.Pulled {
			pulled, err := framework.Pull(t.Context(), "cron", s.options(), framework.Subscribe(emails, "sender",
				framework.Retry(2, time.Hour, time.Hour), framework.OnFunc(func(ctx context.Context, e Paid) error {
					if more.Load() {
						assert.NoError(t, producer.publisher.Publish(t.Context(), emails, Paid{Order: "later"}))
					}
					switch e.Order {
					case "bad":
						return framework.Permanent(errors.New("no such address"))
					case "soon":
						return errors.New("try again")
					}
					return seen.paid(ctx, e)
				})))
			require.NoError(t, err)
			producer.awaitSent()
			return pulled
		}
		assert.Zero(t, pull())
		jobs, want := payments(100)
		producer.send(emails, append(jobs, Paid{Order: "bad"}, Paid{Order: "soon"})...)
		producer.awaitSent()
		more.Store(true)
		assert.Equal(t, framework.Pulled{Handled: 100, Retried: 1, Poisoned: 1}, pull())
		assert.ElementsMatch(t, want, seen.all())
		more.Store(false)
		assert.Equal(t, framework.Pulled{Handled: 102}, pull())
		assert.Zero(t, pull())
	})
}

func TestPullKeepsOrderAndReportsAnOutage(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var seen journal
		var down atomic.Bool
		mail := framework.Subscribe(orders, "mail", framework.OnFunc(seen.shipped), framework.OnFunc(func(ctx context.Context, e Paid) error {
			if down.Load() {
				return framework.Unavailable(errors.New("no mail server"))
			}
			return seen.paid(ctx, e)
		}))
		_, err := framework.Pull(t.Context(), "cron", s.options(), mail)
		require.NoError(t, err)
		producer := s.start(t)
		producer.publish(Paid{Order: "a"}, Shipped{"a"})
		producer.awaitSent()

		down.Store(true)
		_, err = framework.Pull(t.Context(), "cron", s.options(), mail)
		require.ErrorIs(t, err, framework.ErrUnavailable)
		down.Store(false)
		eventually(t, func(c *assert.CollectT) {
			_, err = framework.Pull(t.Context(), "cron", s.options(), mail)
			require.NoError(c, err)
			assert.Equal(c, []string{"paid a", "shipped a"}, seen.all())
		})
	})
}

func TestPullFailsAtOnceWithoutItsBroker(t *testing.T) {
	t.Parallel()
	proxy, s := system{amqp: rabbit.VHost(t)}.proxied(t)
	proxy.Cut()
	_, err := framework.Pull(t.Context(), "cron", s.options(), childWorker("worker"))
	assert.ErrorIs(t, err, framework.ErrUnavailable)
}

func TestAFullQueueRepeatsNothingAndHoldsUpOnlyItsTopic(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	emails := emailsFor("worker").WithQueue(framework.Queue{Classic: true, Arguments: map[string]any{"x-max-length": 5, "x-overflow": "reject-publish"}})
	var done, others journal
	a := s.start(t, framework.Produces(emails), framework.Subscribe(orders, "mail", framework.Unordered(), framework.OnFunc(others.paid)))
	jobs, want := payments(30)
	require.NoError(t, a.db.Transact(t.Context(), func(ctx context.Context, _ framework.Tx) error {
		return errors.Join(a.publisher.Publish(ctx, emails, jobs...), a.publisher.Publish(ctx, orders, Paid{Order: "beside"}))
	}))
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, a.log.String(), "a queue may be full") })
	a.publish(Paid{Order: "later"})
	others.await(t, 2)
	relay, err := a.operator.Relay(t.Context())
	require.NoError(t, err)
	require.Positive(t, relay.Backlog)

	s.beside(t).start(t, framework.Subscribe(emails, "sender", framework.Concurrency(1), framework.OnFunc(done.paid)))
	require.ElementsMatch(t, want, done.await(t, len(want)))
	a.awaitQuiet("orders.mail")
	assert.Equal(t, []string{"paid beside", "paid later"}, others.all())
}

func TestATopicWhoseQueueIsMissingWaitsAloneThroughARestart(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	client, emails := s.client(t), emailsFor("worker").WithQueue(framework.Queue{Existing: true})
	declare := func() {
		_, err := client.QueueDeclare("emails", true, false, false, false, nil)
		require.NoError(t, err)
	}
	declare()
	var done, others journal
	mail := framework.Subscribe(orders, "mail", framework.OnFunc(others.paid))
	a := s.start(t, framework.Produces(emails), mail)
	_, err := client.QueueDelete("emails", false, false, false)
	require.NoError(t, err)
	for i := range 2 {
		a.send(emails, Paid{Order: strconv.Itoa(i)})
		a.publish(Paid{Order: strconv.Itoa(i)})
		others.await(t, i+1)
	}
	a.stop()

	a = s.start(t, mail)
	a.publish(Paid{Order: "2"})
	assert.Equal(t, []string{"paid 0", "paid 1", "paid 2"}, others.await(t, 3))
	declare()
	s.beside(t).start(t, framework.Subscribe(emails, "sender", framework.Concurrency(1), framework.OnFunc(done.paid)))
	a.awaitSent()
	assert.Equal(t, []string{"paid 0", "paid 1"}, done.await(t, 2))
}

func TestAChangeOfTransportNeitherLosesNorRepeatsJobs(t *testing.T) {
	t.Parallel()
	emails := emailsFor("worker")
	worker := func(j *journal) fx.Option {
		return framework.Subscribe(emails, "sender", framework.Concurrency(1), framework.OnFunc(j.paid))
	}
	mail := func(j *journal) fx.Option {
		return framework.Subscribe(orders, "mail", framework.Unordered(), framework.Concurrency(1), framework.OnFunc(j.paid))
	}
	t.Run("to a broker before the first worker", func(t *testing.T) {
		t.Parallel()
		s := rabbitSystem(t)
		var done, mailed journal
		a := system{database: s.database}.start(t, framework.Produces(emails), mail(&mailed))
		a.send(emails, Paid{Order: "old"})
		a.publish(Paid{Order: "old"})
		a.awaitQuiet("orders.mail")
		a.stop()

		a = s.start(t, worker(&done), mail(&mailed))
		a.send(emails, Paid{Order: "new"})
		a.publish(Paid{Order: "new"})
		assert.Equal(t, "paid old", done.await(t, 1)[0])
		assert.Equal(t, []string{"paid old", "paid new"}, mailed.await(t, 2))
	})
	t.Run("there and back beside a slow subscription", func(t *testing.T) {
		t.Parallel()
		s := rabbitSystem(t)
		local := system{database: s.database}
		local.start(t, mail(&journal{})).stop()
		for i, s := range []system{local, s, local, s} {
			var done journal
			a := s.start(t, worker(&done))
			a.send(emails, Paid{Order: strconv.Itoa(i)})
			require.Equal(t, []string{"paid " + strconv.Itoa(i)}, done.await(t, 1))
			a.stop()
		}
	})
}
