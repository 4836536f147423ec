package framework_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/postgres"
	"github.com/millrace/millrace/plugins/rabbitmq"
	"github.com/millrace/millrace/plugins/sqlite"
)

var (
	rabbit testenv.Shared
	pg     testenv.SharedPostgres
)

func TestMain(m *testing.M) {
	if role := os.Getenv("CHILD_ROLE"); role != "" {
		runChild(role)
		return
	}
	defer rabbit.Close()
	defer pg.Close()
	// Many tests wait for a timer or a server, so more run at once than there are cores.
	_ = flag.Set("test.parallel", "4")
	m.Run()
}

// patience bounds every wait. It is no measure of speed.
const patience = 60 * time.Second

type Paid struct {
	Order string `json:"order"`
	N     int    `json:"n"`
	Note  string `json:"note,omitempty"`
}

func (Paid) EventType() string  { return "order.paid" }
func (e Paid) EventKey() string { return e.Order }

type Shipped struct {
	Order string `json:"order"`
}

func (Shipped) EventType() string  { return "order.shipped" }
func (e Shipped) EventKey() string { return e.Order }

type Booked struct {
	Order string `json:"order"`
}

func (Booked) EventType() string { return "ledger.booked" }

var (
	orders = framework.Fanout("orders", Paid{}, Shipped{})
	ledger = framework.Fanout("ledger", Booked{})
)

func quickRetry(attempts int) framework.SubscribeOption {
	return framework.Retry(attempts, time.Millisecond, 5*time.Millisecond)
}

// effects gives an app the table effects(name).
func effects() fx.Option {
	return framework.Migrations("effects", fstest.MapFS{
		"1_effects.sql": {Data: []byte("-- +goose Up\nCREATE TABLE effects (name TEXT NOT NULL);")},
	}, ".")
}

func addEffect(ctx context.Context, tx framework.Tx, name string) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO effects (name) VALUES ($1)`, name)
	return err
}

// system is a database and a transport, on which apps come and go.
type system struct {
	database string // empty for no store
	amqp     string // empty for the embedded transport
}

func newDatabase(t *testing.T) string { return filepath.Join(t.TempDir(), "app.db") }

func embeddedSystem(t *testing.T) system { return system{database: newDatabase(t)} }

func rabbitSystem(t *testing.T) system {
	return system{database: newDatabase(t), amqp: rabbit.VHost(t)}
}

func serverSystem(t *testing.T) system {
	return system{database: pg.Database(t), amqp: rabbit.VHost(t)}
}

// beside returns another service's system, on the same broker.
func (s system) beside(t *testing.T) system { return system{database: newDatabase(t), amqp: s.amqp} }

// everywhere runs a test on SQLite with the embedded transport, and on PostgreSQL with RabbitMQ.
func everywhere(t *testing.T, test func(*testing.T, system)) {
	t.Parallel()
	for name, build := range map[string]func(*testing.T) system{"embedded": embeddedSystem, "servers": serverSystem} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, build(t))
		})
	}
}

func (s system) options() fx.Option {
	options := []fx.Option{embedded.Module()}
	if s.amqp != "" {
		options[0] = rabbitmq.Module(s.amqp)
	}
	if strings.HasPrefix(s.database, "postgres") {
		options = append(options, postgres.Module(s.database))
	} else if s.database != "" {
		options = append(options, sqlite.Module(s.database))
	}
	return fx.Options(options...)
}

// app is a started app, which stops with its test.
type app struct {
	*framework.App
	t         *testing.T
	publisher *framework.Publisher
	operator  *framework.Operator
	db        *framework.DB
	log       *logBuffer
}

func (s system) wire(t *testing.T, options ...fx.Option) *app {
	t.Helper()
	a := &app{t: t, log: &logBuffer{}}
	logger := slog.New(slog.NewTextHandler(io.MultiWriter(a.log, t.Output()), nil))
	options = append(options, s.options(), framework.Logger(logger), fx.Populate(&a.publisher, &a.operator))
	if s.database != "" {
		options = append(options, fx.Populate(&a.db))
	}
	var err error
	a.App, err = framework.New("test", options...)
	require.NoError(t, err)
	t.Cleanup(a.stop)
	return a
}

func (s system) start(t *testing.T, options ...fx.Option) *app {
	t.Helper()
	a := s.wire(t, options...)
	require.NoError(t, a.Start(t.Context()))
	return a
}

func (a *app) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	assert.NoError(a.t, a.Stop(ctx))
}

func (a *app) publish(events ...framework.Event) {
	a.t.Helper()
	require.NoError(a.t, a.publisher.Publish(a.t.Context(), orders, events...))
}

// await waits until a subscription's status meets a condition, and returns it.
func (a *app) await(queue string, met func(framework.Status) bool) (status framework.Status) {
	a.t.Helper()
	eventually(a.t, func(c *assert.CollectT) {
		var err error
		status, err = a.operator.Status(a.t.Context(), queue)
		require.NoError(c, err)
		assert.True(c, met(status), "%+v", status)
	})
	return status
}

// awaitSent waits until the broker has everything that the app has logged.
func (a *app) awaitSent() {
	a.t.Helper()
	eventually(a.t, func(c *assert.CollectT) {
		relay, err := a.operator.Relay(a.t.Context())
		require.NoError(c, err)
		assert.Zero(c, relay.Backlog)
	})
}

func (a *app) awaitQuiet(queue string) framework.Status {
	a.t.Helper()
	a.awaitSent()
	return a.await(queue, func(s framework.Status) bool { return s.Backlog+s.HeldKeys == 0 && !s.CatchingUp })
}

// awaitPoisoned waits for exactly n poisoned messages, and returns the first thousand.
func (a *app) awaitPoisoned(queue string, n int) []framework.Failed {
	a.t.Helper()
	a.await(queue, func(s framework.Status) bool { return s.Poisoned == int64(n) })
	page, err := a.operator.ListPoisoned(a.t.Context(), queue, framework.Filter{}, "", 1000)
	require.NoError(a.t, err)
	require.Equal(a.t, n, page.Total)
	return page.Messages
}

func (a *app) effects() (names []string) {
	a.t.Helper()
	rows, err := a.db.QueryContext(a.t.Context(), `SELECT name FROM effects ORDER BY name`)
	require.NoError(a.t, err)
	defer rows.Close()
	for rows.Next() {
		names = append(names, "")
		require.NoError(a.t, rows.Scan(&names[len(names)-1]))
	}
	require.NoError(a.t, rows.Err())
	return names
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 10*time.Millisecond)
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

// journal records what handlers have done.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, fmt.Sprintf(format, args...))
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// await waits for at least n entries, and returns all.
func (j *journal) await(t *testing.T, n int) []string {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.GreaterOrEqual(c, len(j.all()), n) })
	return j.all()
}

func (j *journal) paid(_ context.Context, e Paid) error {
	j.add("paid %s", e.Order)
	return nil
}

func (j *journal) shipped(_ context.Context, e Shipped) error {
	j.add("shipped %s", e.Order)
	return nil
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// payments returns a Paid for each of n orders, and what [journal.paid] makes of them.
func payments(n int) (events []framework.Event, entries []string) {
	for i := range n {
		events = append(events, Paid{Order: fmt.Sprint("o", i)})
		entries = append(entries, fmt.Sprint("paid o", i))
	}
	return events, entries
}
