package framework_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/framework"
)

func payOnce(*account) ([]framework.Event, error) { return []framework.Event{Paid{N: 1}}, nil }

func TestARepeatedCommandSucceedsAndDoesNothing(t *testing.T) {
	t.Parallel()
	s := embeddedSystem(t)
	command := func(id string) context.Context { return framework.WithCommandID(t.Context(), id) }
	m := startMetered[account](t, s, snapshotted(1))
	refused := errors.New("refused")
	refuse := func(*account) ([]framework.Event, error) { return nil, refused }

	// A command that fails leaves no mark.
	require.ErrorIs(t, m.repo.Update(command("c1"), "a", payOnce), framework.ErrNotFound)
	require.NoError(t, m.repo.Create(command("c1"), "a", Paid{N: 1}))
	require.ErrorIs(t, m.repo.Create(command("c2"), "a", Paid{N: 100}), framework.ErrConflict)
	require.NoError(t, m.repo.Append(command("c2"), "a", 1, Paid{N: 1}))
	require.Equal(t, refused, m.repo.Update(command("c3"), "a", refuse))
	require.Equal(t, refused, m.db.Transact(command("c3"), func(ctx context.Context, _ framework.Tx) error {
		assert.NoError(t, m.repo.Update(ctx, "a", payOnce))
		return refused
	}))
	require.NoError(t, m.repo.Update(command("c3"), "a", payOnce))
	m.expect(account{Payments: 3, Total: 3}, 3)
	m.stop()

	m = startMetered[account](t, s, snapshotted(1))
	require.NoError(t, m.repo.Create(command("c1"), "a", Paid{N: 1}))
	require.NoError(t, m.repo.Append(command("c2"), "a", 1, Paid{N: 1}))
	require.NoError(t, m.repo.Update(command("c3"), "a", refuse))
	m.expect(account{Payments: 3, Total: 3}, 0)

	for id, ctx := range map[string]context.Context{"b": command("c1"), "ac": command("1")} {
		require.NoError(t, m.repo.Create(ctx, id, Paid{}))
		_, _, err := m.repo.Load(ctx, id)
		require.NoError(t, err, "a mark belongs to one stream")
	}
	require.ErrorContains(t, m.repo.Update(command(strings.Repeat("c", 256)), "a", payOnce), "the command id")
	require.ErrorIs(t, m.repo.Create(command("c1"), strings.Repeat("a", 256), Paid{}), framework.ErrLimit)
}

func TestRacingCopiesOfACommandDecideOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, s system) {
		var replicas [2]*framework.Repository[account]
		s.start(t, accounts(&replicas[0]))
		s.start(t, accounts(&replicas[1]))
		var decided journal
		var rivals sync.WaitGroup
		for i := range 12 {
			repo, command := replicas[i%2], fmt.Sprint("pay", i/4)
			rivals.Go(func() {
				assert.NoError(t, repo.Create(framework.WithCommandID(t.Context(), "open"), "a", Paid{N: 1}))
				assert.NoError(t, repo.Update(framework.WithCommandID(t.Context(), command), "a", func(a *account) ([]framework.Event, error) {
					decided.add("%s", command)
					return payOnce(a)
				}))
			})
		}
		rivals.Wait()
		assert.ElementsMatch(t, []string{"pay0", "pay1", "pay2"}, decided.all())
		_, version, err := replicas[0].Load(t.Context(), "a")
		require.NoError(t, err)
		assert.EqualValues(t, 4, version)
	})
}

func TestTheReceiptForARepeatCoversTheFirst(t *testing.T) {
	t.Parallel()
	var repo *framework.Repository[account]
	a := embeddedSystem(t).start(t, accounts(&repo))
	create := func() framework.Receipt {
		receipt, err := a.publisher.Receipt(framework.WithCommandID(t.Context(), "c1"), func(ctx context.Context) error {
			return repo.Create(ctx, "a", Paid{})
		})
		require.NoError(t, err)
		return receipt
	}
	first := create()
	assert.Equal(t, first, create())
}
