package operate

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/testenv"
	"github.com/millrace/millrace/plugins/connect"
)

var (
	rabbit testenv.Shared
	pg     testenv.SharedPostgres
)

// asApp makes the test program an app with that subscription, for the commands that run one.
const asApp = "--as-app="

func TestMain(m *testing.M) {
	if name, ok := strings.CutPrefix(os.Args[len(os.Args)-1], asApp); ok {
		if framework.Run("shop", connect.FromEnv("data/shop.db"), new(mailer).module(name)) != nil {
			os.Exit(1)
		}
		return
	}
	os.Unsetenv("DATABASE_URL")
	os.Unsetenv("AMQP_URL")
	defer rabbit.Close()
	defer pg.Close()
	m.Run()
}

type paid struct {
	Order string `json:"order"`
	// Fail is the handler's error until it is mended.
	Fail string `json:"fail,omitempty"`
}

func (paid) EventType() string  { return "order.paid" }
func (e paid) EventKey() string { return e.Order }

var orders = framework.Fanout("orders", paid{})

type mailer struct {
	mended atomic.Bool
	mu     sync.Mutex
	sent   []string
}

func (m *mailer) module(name string, options ...framework.SubscribeOption) fx.Option {
	return framework.Subscribe(orders, name, append(options, framework.OnTxFunc(m.send))...)
}

func (m *mailer) send(_ context.Context, _ framework.Tx, e paid) error {
	if e.Fail != "" && !m.mended.Load() {
		return framework.Permanent(errors.New(e.Fail))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = append(m.sent, e.Order)
	return nil
}

func (m *mailer) await(t *testing.T, want ...string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		m.mu.Lock()
		defer m.mu.Unlock()
		assert.ElementsMatch(c, want, m.sent)
	})
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, 30*time.Second, 25*time.Millisecond)
}

// system is where a service and the command meet.
type system struct {
	t              *testing.T
	database, amqp string
}

func embedded(t *testing.T) system {
	return system{t: t, database: filepath.Join(t.TempDir(), "shop.db")}
}

func everywhere(t *testing.T, test func(*testing.T, system)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) {
		t.Parallel()
		test(t, embedded(t))
	})
	t.Run("servers", func(t *testing.T) {
		t.Parallel()
		test(t, system{t, pg.Database(t), rabbit.VHost(t)})
	})
}

// start runs the service, until stop or the test's end.
func (s system) start(options ...fx.Option) (stop func()) {
	s.t.Helper()
	options = append(options, connect.Transport(s.amqp), framework.Logger(slog.New(slog.NewTextHandler(s.t.Output(), nil))))
	if s.database != "" {
		options = append(options, connect.Store(s.database))
	}
	app, err := framework.New("shop", options...)
	require.NoError(s.t, err)
	stop = func() { assert.NoError(s.t, app.Stop(context.Background())) }
	s.t.Cleanup(stop)
	require.NoError(s.t, app.Start(s.t.Context()))
	return stop
}

type result struct {
	code     console.Code
	out, err string
}

func execute(ctx context.Context, input string, args ...string) result {
	return executeWith(ctx, strings.NewReader(input), args...)
}

func executeWith(ctx context.Context, input io.Reader, args ...string) result {
	var out, errs bytes.Buffer
	root := &cobra.Command{Use: "millrace"}
	root.AddCommand(Commands()...)
	root.SetIn(input)
	root.SetOut(&out)
	root.SetErr(&errs)
	code := console.Execute(ctx, root, args)
	return result{console.Code(code), out.String(), errs.String()}
}

func (s system) run(args ...string) result {
	return execute(s.t.Context(), "", slices.Concat(args, []string{"--database=" + s.database, "--amqp=" + s.amqp})...)
}

// ok returns the output of a command that succeeds.
func (s system) ok(args ...string) string {
	s.t.Helper()
	r := s.run(args...)
	require.Zero(s.t, r.code, "%v: %s%s", args, r.out, r.err)
	return r.out
}

// fails checks a command's exit code and what it says.
func (s system) fails(code console.Code, says string, args ...string) {
	s.t.Helper()
	r := s.run(args...)
	assert.Equal(s.t, code, r.code, "%v: %s%s", args, r.out, r.err)
	assert.Contains(s.t, r.out+r.err, says)
	assert.NotContains(s.t, r.out+r.err, "hunter2")
}

func lines[T any](t require.TestingT, text string) (values []T) {
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func (s system) awaitPoisoned(queue string, n int) []poisoned {
	s.t.Helper()
	var all []poisoned
	eventually(s.t, func(c *assert.CollectT) {
		r := s.run("poison", "list", queue, "--json")
		all = lines[poisoned](c, r.out)
		assert.Len(c, all, n, r.err)
	})
	return all
}
