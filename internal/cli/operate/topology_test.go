package operate

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/testenv"
)

// appFlags name the test program as an app with one subscription.
func appFlags(t *testing.T, subscription string) []string {
	program, err := os.Executable()
	require.NoError(t, err)
	return []string{"--app", program, "--app-arg=" + asApp + subscription}
}

func TestTopologyIsShownAndApplied(t *testing.T) {
	t.Chdir(t.TempDir())
	topology := func(args ...string) string {
		r := execute(t.Context(), "", append(append([]string{"topology"}, args...), appFlags(t, "email")...)...)
		require.Zero(t, r.code, r.err)
		return r.out
	}
	assert.Equal(t, "app shop\n\ntopic orders (fanout)\n  event order.paid v1\n  queue orders.email (ordered): order.paid\n", topology())
	assert.Equal(t, "flowchart LR\n  app([\"shop\"])\n  t0{{\"orders\"}}\n  t0 -->|\"order.paid\"| q0[\"orders.email\"]\n", topology("--mermaid"))
	assert.Equal(t, "orders.email", lines[catalog.App](t, topology("apply", "--json"))[0].Subscriptions[0].Queue)

	// What is published before the first start is kept for the subscription.
	s, m := system{t: t, database: "data/shop.db"}, &mailer{}
	s.ok("publish", "orders", "order.paid", `{"order":"early"}`)
	s.start(m.module("email"))
	m.await(t, "early")

	closed, err := testenv.FreeAddr()
	require.NoError(t, err)
	t.Setenv("AMQP_URL", "amqp://"+closed)
	r := execute(t.Context(), "", append([]string{"topology", "apply"}, appFlags(t, "email")...)...)
	assert.Equal(t, console.Unavailable, r.code, r.err)
}

func TestAnAppInAnotherFolderGetsTheStoreThatTheOtherCommandsUse(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.CopyFS("app", fstest.MapFS{
		"go.mod":  {Data: []byte("module app\n")},
		"main.go": {Data: []byte(`package main; import "os"; func main() { println(os.Getenv("DATABASE_URL")); os.Exit(1) }`)},
	}))
	t.Setenv("DATABASE_URL", "shop.db")
	want, err := filepath.Abs("shop.db")
	require.NoError(t, err)
	assert.Contains(t, execute(t.Context(), "", "topology", "apply", "--app", "app").err, want)
}
