package framework_test

import (
	"context"
	"database/sql"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/testenv"
)

// fromManual returns the groups of a pattern in docs/operations.md.
func fromManual(t *testing.T, pattern string) []string {
	t.Helper()
	manual, err := os.ReadFile("../docs/operations.md")
	require.NoError(t, err)
	found := regexp.MustCompile(pattern).FindStringSubmatch(string(manual))
	require.NotNil(t, found, pattern)
	return found[1:]
}

func permissionsOf(t *testing.T, role string) testenv.Permissions {
	t.Helper()
	patterns := fromManual(t, `set_permissions -p shop `+role+strings.Repeat(`[\s\\]+'(.+?)'`, 3))
	return testenv.Permissions{Configure: patterns[0], Write: patterns[1], Read: patterns[2]}
}

// limited returns the system for a user who has only some permissions.
func (s system) limited(t *testing.T, may testenv.Permissions) system {
	t.Helper()
	var err error
	s.amqp, err = rabbit.Broker(t).NewUser(t.Context(), s.amqp, may)
	require.NoError(t, err)
	return s
}

// startAs starts an app with the manual's permissions for a role, and fails the test if it is ever refused.
func (s system) startAs(t *testing.T, role string, options ...fx.Option) *app {
	t.Helper()
	a := s.limited(t, permissionsOf(t, role)).start(t, options...)
	t.Cleanup(func() {
		a.stop()
		assert.NotContains(t, a.log.String(), "ACCESS_REFUSED")
	})
	return a
}

// mendThroughPoison follows an event through a retry into the poison queue, and redrives it.
func mendThroughPoison(t *testing.T, producer, subscriber *app, queue string, m *mailer) {
	t.Helper()
	producer.publish(Paid{Order: "a", Note: "bad address"})
	assert.Equal(t, 2, subscriber.awaitPoisoned(queue, 1)[0].Attempts)
	m.mended.Store(true)
	redriven, err := subscriber.operator.Redrive(t.Context(), queue, framework.Filter{All: true})
	require.NoError(t, err)
	assert.Equal(t, 1, redriven)
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, m.all(), "paid a") })
}

// legacyQueue declares a queue as another team would, and returns the option that subscribes to it.
func legacyQueue(t *testing.T, s system) framework.SubscribeOption {
	t.Helper()
	client := s.client(t)
	require.NoError(t, client.ExchangeDeclare("orders", amqp.ExchangeFanout, true, false, false, false, nil))
	_, err := client.QueueDeclare("legacy", true, false, false, false, nil)
	require.NoError(t, err)
	require.NoError(t, client.QueueBind("legacy", "", "orders", false, nil))
	return framework.UseQueue(framework.Queue{Name: "legacy", Existing: true})
}

func TestPermissionsOfAnOwnerAndAnOrderedSubscriber(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	owner := s.startAs(t, "owner", framework.Produces(orders))
	owner.publish(Shipped{Order: "early"})
	owner.awaitSent()
	var m mailer
	a := s.beside(t).startAs(t, "ordered", m.module(framework.FromBeginning()))
	assert.Equal(t, []string{"shipped early"}, m.await(t, 1))
	mendThroughPoison(t, owner, a, "orders.mail", &m)
}

func TestPermissionsOfPartitions(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	may, more := permissionsOf(t, "ordered"), "|"+fromManual(t, "all three permissions on `(.+?)`")[0]
	var m mailer
	a := s.limited(t, testenv.Permissions{Configure: may.Configure + more, Write: may.Write + more, Read: may.Read + more}).
		start(t, m.module(framework.Partitions(2)))
	mendThroughPoison(t, system{amqp: s.amqp}.startAs(t, "producer"), a, "orders.mail", &m)
	assert.NotContains(t, a.log.String(), "ACCESS_REFUSED")
}

func TestPermissionsOfAnUnorderedSubscriberWithoutAStore(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	var m mailer
	a := s.startAs(t, "unordered", m.module(framework.Unordered()))
	mendThroughPoison(t, s.startAs(t, "producer"), a, "orders.mail", &m)
}

func TestPermissionsOfABroadcast(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	var m mailer
	a := s.startAs(t, "broadcast", m.module(framework.Broadcast()))
	s.startAs(t, "producer").publish(Paid{Order: "a", Note: "bad address"}, Shipped{Order: "b"})
	assert.Equal(t, []string{"shipped b"}, m.await(t, 1))
	assert.Equal(t, 2, a.awaitPoisoned("orders.mail", 1)[0].Attempts)
	discarded, err := a.operator.Discard(t.Context(), "orders.mail", framework.Filter{All: true})
	require.NoError(t, err)
	assert.Equal(t, 1, discarded)
}

func TestPermissionsOfAProcedure(t *testing.T) {
	t.Parallel()
	s := system{amqp: rabbit.VHost(t)}
	price := framework.NewProcedure[Paid, Paid]("price")
	s.startAs(t, "answerer", framework.AnswerFunc(price, func(_ context.Context, e Paid) (Paid, error) { return Paid{N: 2 * e.N}, nil }))
	reply, err := price.Call(t.Context(), s.startAs(t, "caller").publisher, Paid{N: 21})
	require.NoError(t, err)
	assert.Equal(t, 42, reply.N)

	_, err = price.Call(t.Context(), s.startAs(t, "producer").publisher, Paid{})
	assert.ErrorContains(t, err, "'amq.default'")
}

func TestPermissionsOnAnExistingQueueAreOnlyToReadIt(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var m mailer
	a := s.startAs(t, "tenant", m.module(legacyQueue(t, s)))
	mendThroughPoison(t, system{amqp: s.amqp}.startAs(t, "producer"), a, "legacy", &m)
}

func TestPermissionThatIsMissingIsOneClearError(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	check := func(err error, about string) {
		t.Helper()
		require.ErrorContains(t, err, about)
		assert.Regexp(t, `^.*ACCESS_REFUSED.*refused for user 'limited-.*$`, err.Error())
		assert.NotContains(t, err.Error(), testenv.BrokerPassword)
		assert.NotErrorIs(t, err, framework.ErrUnavailable)
	}
	check(s.limited(t, permissionsOf(t, "producer")).wire(t, new(mailer).module()).Start(t.Context()), "queue 'orders.mail.poison'")

	mute := permissionsOf(t, "producer")
	mute.Write = "^$"
	a := system{amqp: s.amqp}.limited(t, mute).start(t)
	check(a.publisher.Publish(t.Context(), orders, Paid{Order: "a"}), "exchange 'orders'")
}

func TestPermissionThatIsMissingForHistoryPilesUpNoQueues(t *testing.T) {
	t.Parallel()
	unbound := permissionsOf(t, "owner")
	unbound.Write = "^$"
	var transport driver.Transport
	system{amqp: rabbit.VHost(t)}.limited(t, unbound).start(t, fx.Populate(&transport))
	serve := func() error { return transport.(driver.Broker).Serve(t.Context(), []string{"any"}, nil) }
	first := serve()
	require.ErrorContains(t, first, "queue 'millrace.history.")
	assert.EqualError(t, serve(), first.Error(), "each try takes the same queue")
}

func TestPermissionThatIsMissingAtWorkIsOneWarningUntilGranted(t *testing.T) {
	t.Parallel()
	s := rabbitSystem(t)
	var m mailer
	tenant := s.beside(t).limited(t, testenv.Permissions{Configure: "^legacy$", Write: "^$", Read: "^$"})
	subscriber := tenant.start(t, m.module(legacyQueue(t, s)))
	s = s.limited(t, testenv.Permissions{Configure: "^orders$", Write: "^$", Read: "^$"})
	owner := s.start(t)
	owner.publish(Paid{Order: "a"})
	warned := func(c assert.TestingT) {
		for about, a := range map[string]*app{"queue 'legacy'": subscriber, "exchange 'orders'": owner, "exchange 'millrace.history'": owner} {
			assert.Equal(c, 1, strings.Count(a.log.String(), about), about)
			assert.NotContains(c, a.log.String(), testenv.BrokerPassword)
		}
	}
	eventually(t, func(c *assert.CollectT) { warned(c) })
	require.ErrorContains(t, subscriber.Ready(t.Context()), "queue 'legacy'")

	require.NoError(t, rabbit.Broker(t).SetPermissions(t.Context(), s.amqp, permissionsOf(t, "owner")))
	require.NoError(t, rabbit.Broker(t).SetPermissions(t.Context(), tenant.amqp, permissionsOf(t, "tenant")))
	assert.Equal(t, []string{"paid a"}, m.await(t, 1))
	warned(t)
}

func TestPermissionsOnPostgreSQL(t *testing.T) {
	t.Parallel()
	location, err := url.Parse(pg.Database(t))
	require.NoError(t, err)
	admin, err := sql.Open("pgx", location.String())
	require.NoError(t, err)
	defer admin.Close()
	database := location.Path[1:]
	role := "sales_" + database // roles belong to the whole server
	grants := "REVOKE ALL ON DATABASE shop FROM PUBLIC; REVOKE ALL ON SCHEMA public FROM PUBLIC;" + fromManual(t, "(?s)```sql(.+?)```")[0]
	_, err = admin.ExecContext(t.Context(), strings.NewReplacer("shop", database, "sales", role).Replace(grants))
	require.NoError(t, err)

	location.User = url.UserPassword(role, fromManual(t, `PASSWORD '(.+)'`)[0])
	var m mailer
	a := system{database: location.String()}.start(t, effects(), m.module())
	mendThroughPoison(t, a, a, "orders.mail", &m)
	assert.Empty(t, a.effects())
}
