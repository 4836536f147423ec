package drivertest

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework/driver"
)

func inboxChecks() []check {
	return []check{
		{"MarkAndEffectCommitTogether", markAndEffect},
		{"RivalsHaveOneEffect", rivalHandlers},
		{"HeldLineIsTurnedAway", heldLine},
		{"HandleParkedAdvancesTheLine", handleParked},
		{"NewestIsPastEveryIDThatSortsByTime", newest},
		{"Deaths", deaths},
		{"PruneForgetsOnlyOlderMarks", prune},
		{"ClearForgetsOneSubscription", clearInbox},
		{"ProcessesShareRows", sharedRows},
	}
}

func markAndEffect(t *testing.T, module fx.Option) {
	s, ctx, a, b := openStore(t, module), t.Context(), event("a", "k"), event("b", "k")
	inbox := s.Inbox(queue)
	assert.Zero(t, got(inbox.Admit(ctx, a)).must(t))
	require.ErrorIs(t, got(inbox.Handle(ctx, a, failing(note(1)))).err, errHandler)
	require.Error(t, recovered(func() error { return got(inbox.Handle(ctx, a, panicking(note(2)))).err }))
	assert.Zero(t, got(inbox.Handle(ctx, a, note(3))).must(t))
	assert.Zero(t, got(inbox.Handle(ctx, b, nil)).must(t))

	s = s.reopen(t, module)
	inbox = s.Inbox(queue)
	for _, m := range []driver.Message{a, b} {
		assert.Equal(t, driver.Admission{Handled: true}, got(inbox.Admit(ctx, m)).must(t))
		assert.Equal(t, driver.Admission{Handled: true}, got(inbox.Handle(ctx, m, note(4))).must(t))
		assert.Equal(t, driver.Admission{Handled: true}, got(inbox.Handle(ctx, m, nil)).must(t))
	}
	assert.Zero(t, got(s.Inbox("orders.sales").Handle(ctx, a, note(5))).must(t))
	s.requireNotes(t, 3, 5)
}

func newest(t *testing.T, module fx.Option) {
	const older, newer = "01900000-0000-7000-8000-00000000000a", "01a00000-0000-7000-8000-000000000001"
	inbox := openStore(t, module).Inbox(queue)
	assert.Less(t, got(inbox.Newest(t.Context())).must(t), older)
	for _, id := range []string{newer, older, "another sender's"} {
		got(inbox.Handle(t.Context(), event(id, ""), nil)).must(t)
	}
	assert.GreaterOrEqual(t, got(inbox.Newest(t.Context())).must(t), newer)
}

func rivalHandlers(t *testing.T, module fx.Option) {
	stores := []store{openStore(t, module), openStore(t, module)}
	admissions := make([]driver.Admission, 12)
	require.NoError(t, errors.Join(together(len(admissions), func(i int) (err error) {
		admissions[i], err = stores[i%2].Inbox(queue).Handle(t.Context(), event("a", ""), note(i))
		return err
	})...))
	fresh := 0
	for _, handled := range together(12, func(i int) error {
		admission, err := stores[i%2].Inbox(queue).Handle(t.Context(), event("plain", ""), nil)
		if admission.Handled {
			return errHandler
		}
		return err
	}) {
		if handled == nil {
			fresh++
		}
	}
	require.Equal(t, 1, fresh, "marks of one message")
	var winners []int
	for i, admission := range admissions {
		if !admission.Handled {
			winners = append(winners, i)
		}
	}
	require.Len(t, winners, 1)
	stores[0].requireNotes(t, winners...)
}

func heldLine(t *testing.T, module fx.Option) {
	s, ctx, later := openStore(t, module), t.Context(), event("later", "k")
	inbox := s.Inbox(queue)
	require.NoError(t, s.Holds(queue).Park(ctx, event("first", "k")))
	require.NoError(t, s.Holds(queue).Park(ctx, event("keyless", "")))

	assert.Equal(t, driver.Admission{Held: true}, got(inbox.Handle(ctx, later, note(1))).must(t))
	assert.Equal(t, driver.Admission{Held: true}, got(inbox.Handle(ctx, later, nil)).must(t))
	assert.Equal(t, driver.Admission{Held: true}, got(inbox.Admit(ctx, later)).must(t))
	assert.Equal(t, driver.Admission{Held: true}, got(inbox.Admit(ctx, event("keyless", ""))).must(t))
	assert.Zero(t, got(inbox.Handle(ctx, event("other key", "j"), note(2))).must(t))
	assert.Zero(t, got(inbox.Handle(ctx, event("keyless too", ""), note(3))).must(t))
	assert.Zero(t, got(s.Inbox("orders.sales").Handle(ctx, later, note(4))).must(t))
	s.requireNotes(t, 2, 3, 4)
}

func handleParked(t *testing.T, module fx.Option) {
	s, ctx := openStore(t, module), t.Context()
	inbox, holds := s.Inbox(queue), s.Holds(queue)
	z, y, x := event("z", "k"), event("y", "k"), event("x", "k")
	require.NoError(t, errors.Join(holds.Park(ctx, z), holds.Park(ctx, y), holds.Park(ctx, x)))
	got(inbox.Handle(ctx, event("y", "another key"), nil)).must(t)

	require.ErrorIs(t, got(inbox.HandleParked(ctx, z, failing(note(1)))).err, errHandler)
	requireDue(t, holds, z)
	assert.Zero(t, got(inbox.HandleParked(ctx, z, note(2))).must(t))
	requireDue(t, holds, y)
	assert.True(t, got(inbox.HandleParked(ctx, y, note(3))).must(t).Handled, "a second copy runs")
	requireDue(t, holds, x)

	// A repeated call, as after a lost answer, leaves the new head alone.
	require.NoError(t, holds.SetHead(ctx, driver.Head{Message: x, State: driver.Condemned, Due: noon()}))
	assert.True(t, got(inbox.HandleParked(ctx, z, note(4))).must(t).Handled)
	assert.Equal(t, driver.Condemned, first(t, holds, "k").State)

	assert.Zero(t, got(inbox.HandleParked(ctx, x, nil)).must(t))
	assert.Nil(t, found(holds.First(ctx, "k")).must(t))
	assert.Equal(t, driver.Admission{Handled: true}, got(inbox.Admit(ctx, x)).must(t))
	s.requireNotes(t, 2)
}

func deaths(t *testing.T, module fx.Option) {
	s, ctx, m := openStore(t, module), t.Context(), event("a", "k")
	require.NoError(t, s.Inbox(queue).SetDeaths(ctx, m.ID, 1))
	require.NoError(t, s.Inbox(queue).SetDeaths(ctx, m.ID, 3))

	s = s.reopen(t, module)
	assert.Equal(t, driver.Admission{Deaths: 3}, got(s.Inbox(queue).Admit(ctx, m)).must(t))
	assert.Zero(t, got(s.Inbox(queue).Admit(ctx, event("b", "k"))).must(t))
	assert.Zero(t, got(s.Inbox("orders.sales").Admit(ctx, m)).must(t))
	require.NoError(t, s.Inbox(queue).SetDeaths(ctx, m.ID, 0))
	assert.Zero(t, got(s.Inbox(queue).Admit(ctx, m)).must(t))
}

func prune(t *testing.T, module fx.Option) {
	s, ctx, old := openStore(t, module), t.Context(), events("e", 2100)
	inbox, other, recent := s.Inbox(queue), s.Inbox("orders.sales"), event("e01000 recent", "")
	require.NoError(t, s.Transact(ctx, func(ctx context.Context, _ driver.Tx) (err error) {
		for _, m := range old {
			err = errors.Join(err, got(inbox.Handle(ctx, m, nil)).err)
		}
		return err
	}))
	got(other.Handle(ctx, old[0], nil)).must(t)
	before := time.Now().Add(time.Millisecond)
	require.Eventually(t, func() bool { return time.Since(before) > time.Millisecond }, patience, tick)
	got(inbox.Handle(ctx, recent, nil)).must(t)

	assert.Zero(t, got(inbox.Prune(ctx, before.Add(-time.Hour))).must(t))
	assert.Equal(t, int64(len(old)), got(inbox.Prune(ctx, before)).must(t))
	assert.False(t, got(inbox.Admit(ctx, old[0])).must(t).Handled)
	assert.False(t, got(inbox.Admit(ctx, old[len(old)-1])).must(t).Handled)
	assert.True(t, got(inbox.Admit(ctx, recent)).must(t).Handled)
	assert.True(t, got(other.Admit(ctx, old[0])).must(t).Handled)
}

func clearInbox(t *testing.T, module fx.Option) {
	s, ctx, m := openStore(t, module), t.Context(), event("a", "k")
	for _, name := range []string{queue, "orders.sales"} {
		got(s.Inbox(name).Handle(ctx, m, nil)).must(t)
		require.NoError(t, errors.Join(s.Inbox(name).SetDeaths(ctx, m.ID, 1), s.Holds(name).Park(ctx, event("b", "k"))))
	}
	require.NoError(t, s.Inbox(queue).Clear(ctx))
	assert.Zero(t, got(s.Inbox(queue).Admit(ctx, m)).must(t))
	assert.Equal(t, driver.Admission{Handled: true, Held: true, Deaths: 1}, got(s.Inbox("orders.sales").Admit(ctx, m)).must(t))
}

// sharedRows has each handler change one of a few rows. No two handlers can deadlock,
// and so none may fail, in whatever order the store's shared transactions take them.
func sharedRows(t *testing.T, module fx.Option) {
	const writers, each, rows = 16, 20, 4
	stores, ctx := []store{openStore(t, module), openStore(t, module)}, t.Context()
	require.NoError(t, stores[0].Migrate(ctx, migrations("totals",
		`CREATE TABLE totals (id INTEGER PRIMARY KEY, n INTEGER); INSERT INTO totals VALUES (0, 0), (1, 0), (2, 0), (3, 0);`)))
	require.NoError(t, errors.Join(together(writers, func(i int) (err error) {
		for n := 0; n < each && err == nil; n++ {
			_, err = stores[i%2].Inbox(queue).Handle(ctx, event(fmt.Sprint(i, "/", n), ""), func(ctx context.Context, tx driver.Tx) error {
				if _, err := tx.ExecContext(ctx, `UPDATE totals SET n = n + 1 WHERE id = $1`, (i/2+n)%rows); err != nil {
					return errors.New("a handler need not wrap its cause")
				}
				return nil
			})
		}
		return err
	})...))
	var total int
	require.NoError(t, stores[0].Pool().QueryRowContext(ctx, `SELECT sum(n) FROM totals`).Scan(&total))
	assert.Equal(t, writers*each, total)
}
