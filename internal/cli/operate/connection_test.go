package operate

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/testenv"
)

func TestTheStoreIsFoundInTheDataFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	s := system{t: t}
	s.fails(console.Usage, "neither a store nor a broker", "subscriptions", "list")
	system{t: t, database: "data/shop.db"}.start(new(mailer).module("email"))
	assert.Contains(t, s.ok("subscriptions", "list"), "orders.email")
	assert.Contains(t, execute(t.Context(), "", "__complete", "poison", "redrive", "ord").out, "orders.email\n")
	assert.Contains(t, execute(t.Context(), "", "__complete", "publish", "").out, "orders\n")

	require.NoError(t, os.WriteFile("data/other.db", nil, 0o600))
	s.fails(console.Usage, "several stores", "subscriptions", "list")
	t.Setenv("DATABASE_URL", "data/shop.db")
	assert.Contains(t, s.ok("subscriptions", "list"), "orders.email")
}

func TestAWrongAddressCreatesNothingAndShowsNoPassword(t *testing.T) {
	t.Parallel()
	closed, err := testenv.FreeAddr()
	require.NoError(t, err)
	typo, unused := filepath.Join(t.TempDir(), "dta", "shop.db"), pg.Database(t)
	for _, wrong := range []struct {
		database, amqp string
		code           console.Code
		says           string
	}{
		{typo, "", console.NotFound, "no such file"},
		{"host=db password=hunter2", "", console.NotFound, "neither"},
		{"postgres://me:hunter2@" + closed + "/shop", "", console.Unavailable, closed},
		{"postgres://me:hunter2/@" + closed + "/shop", "", console.Usage, "percent-encode"},
		{"", "amqp://me:hunter2@" + closed, console.Unavailable, closed},
		{"", "me:hunter2@" + closed, console.Usage, "amqp://"},
		{unused, "", console.Failed, "no Millrace app has used"},
		{unused, "", console.Failed, "no Millrace app has used"}, // and still none has
	} {
		system{t, wrong.database, wrong.amqp}.fails(wrong.code, wrong.says, "poison", "list", "orders.email")
	}
	assert.NoDirExists(t, filepath.Dir(typo))
	system{t: t}.fails(console.Usage, "•••", "events", "--limit", "amqp://me:hunter2@"+closed)
}

func TestTheWrongTransportIsRefused(t *testing.T) {
	t.Parallel()
	s, broker := embedded(t), rabbit.VHost(t)
	s.start(new(mailer).module("email"))()
	moved := system{t, s.database, broker}
	moved.fails(console.Failed, "use the embedded transport", "poison", "redrive", "orders.email", "--all", "--yes")

	moved.start(new(mailer).module("email"))()
	moved.ok("poison", "list")
	s.fails(console.Failed, "use rabbitmq, and no broker is given", "poison", "list")
	system{t, s.database, rabbit.VHost(t)}.fails(console.Failed, "another broker or vhost", "subscriptions", "list")
	s.ok("events") // the log is the same with either

	s.start(new(mailer).module("email"))()
	s.ok("poison", "list")
}
