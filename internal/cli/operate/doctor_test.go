package operate

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/testenv"
)

func TestDoctorFindsEachProblemAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := system{t, embedded(t).database, rabbit.VHost(t)}
	stop := s.start(new(mailer).module("email"))
	assert.Equal(t, "ok       connections\nok       topology\nok       poison\nok       orphans\nok       history\nok       relay\n", s.ok("doctor"))
	s.ok("publish", "orders", "order.paid", `{"order":"a","fail":"no"}`)
	s.awaitPoisoned("orders.email", 1)
	stop()
	s.ok("publish", "orders", "order.paid", `{"order":"b"}`)
	s.fails(console.Found, "poison: orders.email: 1 message", "doctor")
	s.fails(console.Found, "relay: 1 event unsent", "doctor", "--max-lag", "1ms")
	system{t: t, database: s.database}.fails(console.Found, "connections: wrong transport", "doctor")

	conn, err := amqp.Dial(s.amqp)
	require.NoError(t, err)
	defer conn.Close()
	channel, err := conn.Channel()
	require.NoError(t, err)
	_, err = channel.QueueDelete("orders.email.poison", false, false, false)
	require.NoError(t, err)
	require.NoError(t, channel.ExchangeDelete("orders", false, false))
	require.NoError(t, channel.ExchangeDeclare("orders", "direct", true, false, false, false, nil))
	for range 2 {
		r := s.run("doctor")
		assert.Contains(t, r.out, "no queue 'orders.email.poison'")
		assert.Contains(t, r.out, "inequivalent arg 'type' for exchange 'orders'")
	}

	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, _, _ := r.BasicAuth(); user != testenv.BrokerUser {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		assert.Equal(t, "/api/queues"+s.amqp[strings.LastIndex(s.amqp, "/"):], r.URL.Path)
		fmt.Fprint(w, `[{"name":"orders.email"},{"name":"orders.email.poison"},{"name":"theirs"},
			{"name":"orders.old","messages":7},{"name":"orders.old.poison"},{"name":"orders.busy","consumers":1},{"name":"orders.busy.poison"}]`)
	}))
	defer api.Close()
	out := s.run("doctor", "--management", api.URL).out
	assert.Contains(t, out, "orphans: orders.old: it has 7 messages")
	assert.Equal(t, 1, strings.Count(out, "orphans"))
	s.fails(console.Failed, "401", "doctor", "--management", strings.Replace(api.URL, "//", "//me:hunter2@", 1))
}

func TestAnOrphanIsReportedEverywhereAndThenRenamedOrRemoved(t *testing.T) {
	s, m := embedded(t), &mailer{}
	t.Chdir(t.TempDir())
	stop := s.start(m.module("email"), new(mailer).module("loyalty"))
	s.ok("publish", "orders", "order.paid", `{"order":"a"}`)
	m.await(t, "a")
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, s.run(append([]string{"doctor"}, appFlags(t, "email")...)...).out, "orders.loyalty: the code of shop no longer has it")
	})
	stop()
	stop = s.start(m.module("email"))
	eventually(t, func(c *assert.CollectT) {
		assert.Contains(c, s.ok("subscriptions", "list"), "orphaned: shop has since started without it")
	})
	s.fails(console.Found, "orphans: orders.loyalty", "doctor")
	assert.Contains(t, s.dashboardPage("/subscriptions"), "orders.loyalty is orphaned")
	stop()

	s.ok("publish", "orders", "order.paid", `{"order":"b"}`)
	s.fails(console.Declined, "drops its 1 message", "subscriptions", "remove", "orders.loyalty")
	assert.JSONEq(t, `{"action":"remove","queue":"orders.loyalty","count":1}`, s.ok("subscriptions", "remove", "orders.loyalty", "--yes", "--json"))
	s.fails(console.Declined, "no longer start", "subscriptions", "rename", "orders.email", "mailer")
	s.ok("subscriptions", "rename", "orders.email", "mailer", "--yes")
	s.start(m.module("mailer"))
	m.await(t, "a", "b")
	s.ok("doctor")
}

// dashboardPage runs the dashboard until it has served a page.
func (s system) dashboardPage(path string) (page string) {
	addr, err := testenv.FreeAddr()
	require.NoError(s.t, err)
	ctx, stop := context.WithCancel(s.t.Context())
	defer stop()
	ended := make(chan result, 1)
	go func() { ended <- execute(ctx, "", "dashboard", "--addr", addr, "--store", "shop="+s.database) }()
	eventually(s.t, func(c *assert.CollectT) {
		response, err := http.Get("http://" + addr + path)
		require.NoError(c, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		page = string(body)
	})
	stop()
	r := <-ended
	assert.Zero(s.t, r.code, r.err)
	return page
}
