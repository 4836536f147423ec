package drivertest

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

func registryChecks() []check {
	return []check{{"RegisteringAgainKeepsTheState", registrations}, {"RelabellingMovesOrDeletesWhatANameHas", relabelling}}
}

func relabelling(t *testing.T, module fx.Option) {
	s, ctx := openStore(t, module), t.Context()
	handled, held := driver.Message{ID: "1", Time: noon()}, driver.Message{ID: "2", Key: "k", Time: noon()}
	for _, name := range []string{"old", "other"} {
		got(s.Inbox(name).Handle(ctx, handled, nil)).must(t)
		require.NoError(t, errors.Join(s.Holds(name).Park(ctx, held), s.Inbox(name).SetDeaths(ctx, held.ID, 2), s.Shelf(name).Put(ctx, noon(), held)))
	}
	has := func(name string) []any {
		inbox := s.Inbox(name)
		return []any{got(inbox.Admit(ctx, handled)).must(t), got(inbox.Admit(ctx, held)).must(t), got(s.Shelf(name).Count(ctx)).must(t)}
	}
	all, nothing := has("other"), has("unused")
	require.NotEqual(t, nothing, all)
	require.NoError(t, errors.Join(s.Relabel(ctx, "old", "new"), s.Relabel(ctx, "old", "new")))
	assert.Equal(t, [][]any{nothing, all}, [][]any{has("old"), has("new")})
	require.NoError(t, s.Relabel(ctx, "new", ""))
	assert.Equal(t, [][]any{nothing, all}, [][]any{has("new"), has("other")})

	require.NoError(t, errors.Join(s.Register(ctx, driver.Registration{Subscription: ordered("email")}), s.Unregister(ctx, queue)))
	assert.Empty(t, got(s.Registrations(ctx)).must(t))
}

func registrations(t *testing.T, module fx.Option) {
	s, ctx := openStore(t, module), t.Context()
	require.NoError(t, s.Register(ctx, driver.Registration{Subscription: ordered("sales"), Paused: true, Rebuilds: 7}))
	require.NoError(t, s.Register(ctx, driver.Registration{Subscription: ordered("email")}))
	require.NoError(t, errors.Join(s.Request(ctx, queue, 1, 0), s.Request(ctx, queue, 1, 3)))
	created := got(s.Registrations(ctx)).must(t)[0].Created
	require.WithinDuration(t, time.Now(), created, time.Hour)
	require.NoError(t, s.SetPaused(ctx, queue, true))
	require.NoError(t, s.SetThrough(ctx, queue, noon()))

	s = s.reopen(t, module)
	require.NoError(t, s.Register(ctx, driver.Registration{Subscription: unordered("email"), Partitions: 4, Projection: true}))
	all := got(s.Registrations(ctx)).must(t)
	require.Len(t, all, 2)
	all[0].Through = all[0].Through.UTC()
	assert.Equal(t, driver.Registration{
		Subscription: unordered("email"), Partitions: 4, Projection: true,
		Created: created, Paused: true, Through: noon(), Rebuilds: 2, Skips: 3,
	}, all[0])
	assert.Zero(t, all[1].Rebuilds)
	assert.Equal(t, ordered("sales"), all[1].Subscription)
	assert.False(t, all[1].Paused)
	assert.NotEqual(t, noon(), all[1].Through.UTC())

	require.NoError(t, s.SetPaused(ctx, queue, false))
	assert.False(t, got(s.Registrations(ctx)).must(t)[0].Paused)
}
