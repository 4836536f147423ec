package operate

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
)

func subscriptionsCommand() *cobra.Command {
	return group("subscriptions", "List, pause, resume, rename and remove subscriptions",
		subscriptionsListCommand(),
		switchCommand("pause", "Make a subscription take no messages, through restarts too", "Paused", (*framework.Operator).Pause),
		switchCommand("resume", "End a subscription's pause", "Resumed", (*framework.Operator).Resume),
		renameCommand(), removeCommand(),
	)
}

// statuses returns those of the named queues, or else of all that the store has.
func (s *session) statuses(ctx context.Context, names []string) ([]framework.Status, error) {
	if len(names) == 0 && s.database == "" {
		return nil, console.Usage.Errorf("found no store, and a broker cannot list its queues: name the queue, or give --database")
	}
	if len(names) == 0 {
		return s.Subscriptions(ctx)
	}
	all := make([]framework.Status, len(names))
	for i, name := range names {
		var err error
		if all[i], err = s.Status(ctx, name); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// listed is a subscription in JSON.
type listed struct {
	Queue        string  `json:"queue"`
	Topic        string  `json:"topic"`
	Name         string  `json:"name"`
	Ordered      bool    `json:"ordered"`
	Partitions   int     `json:"partitions"`
	Projection   bool    `json:"projection"`
	Paused       bool    `json:"paused"`
	CatchingUp   bool    `json:"catching_up"`
	Backlog      int64   `json:"backlog"`
	LagSeconds   float64 `json:"lag_seconds"`
	HeldKeys     int64   `json:"held_keys"`
	HeldMessages int64   `json:"held_messages"`
	Poisoned     int64   `json:"poisoned"`
	Waiting      string  `json:"waiting,omitempty"`
	RebuildError string  `json:"rebuild_error,omitempty"`
	Orphaned     string  `json:"orphaned,omitempty"`
}

func subscriptionsListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list [QUEUE...]",
		Short:   "List subscriptions with their backlog, held keys and poison",
		Example: "  millrace subscriptions list",
	}
	return connected(command, queues, func(s *session, args []string) error {
		all, err := s.statuses(command.Context(), args)
		list := newTable(command, "QUEUE", "BACKLOG", "LAG", "HELD KEYS", "POISONED", "STATE")
		for i := 0; i < len(all) && err == nil; i++ {
			s := all[i]
			err = list.add(listed{
				s.Queue, s.Topic, s.Name, s.Ordered, s.Partitions, s.Projection, s.Paused, s.CatchingUp,
				s.Backlog, s.Lag.Seconds(), s.HeldKeys, s.HeldMessages, s.Poisoned, s.Waiting, s.RebuildError, s.Orphaned,
			}, s.Queue, s.Backlog, s.Lag.Round(time.Second), s.HeldKeys, s.Poisoned, state(s))
		}
		return list.end(err, "The store has no subscriptions.")
	})
}

// state names what the figures do not show.
func state(s framework.Status) string {
	var states []string
	for _, state := range []struct {
		holds bool
		name  string
	}{
		{s.Paused, "paused"}, {s.CatchingUp, "catching up"}, {s.Waiting != "", "waiting for history"},
		{s.RebuildError != "", "rebuild failed"}, {s.Orphaned != "", "orphaned: " + s.Orphaned},
	} {
		if state.holds {
			states = append(states, state.name)
		}
	}
	return strings.Join(states, ", ")
}

func switchCommand(name, short, done string, act func(*framework.Operator, context.Context, string) error) *cobra.Command {
	command := &cobra.Command{
		Use: name + " QUEUE", Short: short, Example: "  millrace subscriptions " + name + " orders.email", Args: cobra.ExactArgs(1),
	}
	return connected(command, stored, func(s *session, args []string) error {
		if err := act(s.Operator, command.Context(), args[0]); err != nil {
			return err
		}
		return outcome{Action: name, Queue: args[0]}.print(command, "%s %s.", done, args[0])
	})
}
