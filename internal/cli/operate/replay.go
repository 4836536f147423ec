package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/again"
	"github.com/millrace/millrace/internal/cli/console"
)

const (
	rebuildPoll = 100 * time.Millisecond
	// rebuildNotes is the number of polls for each note of progress.
	rebuildNotes = 20
)

func replayCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "replay QUEUE",
		Short: "Send one subscription past events again, or rebuild a projection",
		Example: `  millrace replay orders.email --since 2h
  millrace replay orders.email --since 2030-01-31T09:00:00Z --before 2030-01-31T10:00:00Z
  millrace replay orders.sales --rebuild`,
		Args: cobra.ExactArgs(1),
	}
	var since, before time.Time
	flags := command.Flags()
	flags.Var(moment{&since}, "since", "the start of the range: a time, or how long ago")
	flags.Var(moment{&before}, "before", "the end of the range (default: now)")
	rebuild := flags.Bool("rebuild", false, "empty a projection's tables, and read all history again")
	noWait := flags.Bool("no-wait", false, "ask for the rebuild, and do not wait for its end")
	command.MarkFlagsOneRequired("since", "rebuild")
	command.MarkFlagsMutuallyExclusive("since", "rebuild")
	command.MarkFlagsMutuallyExclusive("before", "rebuild")
	command.MarkFlagsMutuallyExclusive("since", "no-wait")
	console.Asks(command)
	return connected(command, stored, func(s *session, args []string) error {
		status, err := s.Status(command.Context(), args[0])
		switch {
		case err != nil:
			return err
		case *rebuild && !status.Projection:
			return fmt.Errorf("%s is no projection, so it cannot be rebuilt; replay a range with --since", status.Queue)
		case *rebuild:
			return s.rebuild(command, status.Queue, !*noWait)
		case before.IsZero():
			before = time.Now()
		}
		if !since.Before(before) {
			return console.Usage.Errorf("--since is %s, which is not before %s", stamp(since), stamp(before))
		}
		return s.replay(command, status.Queue, since, before)
	})
}

func (s *session) replay(command *cobra.Command, queue string, since, before time.Time) error {
	err := console.Confirm(command, fmt.Sprintf("This runs the handlers of %s again, with all their effects, for the events from %s to %s.",
		queue, stamp(since), stamp(before)))
	if err != nil {
		return err
	}
	var n int
	err = console.Track(command, "events replayed", func(ctx context.Context) (err error) {
		n, err = s.Replay(ctx, queue, since, before)
		return err
	})
	if err != nil {
		return fmt.Errorf("after %s: %w", count(n, "event"), err)
	}
	return outcome{Action: "replay", Queue: queue, Count: &n}.print(command, "Replayed %s to %s.", count(n, "event"), queue)
}

func (s *session) rebuild(command *cobra.Command, queue string, wait bool) error {
	ctx := command.Context()
	err := console.Confirm(command, fmt.Sprintf("This empties the tables of %s and fills them from history.", queue))
	if err == nil {
		err = s.Rebuild(ctx, queue)
	}
	if err != nil {
		return err
	}
	if !wait {
		return outcome{Action: "request-rebuild", Queue: queue}.print(command, "Asked %s to rebuild.", queue)
	}
	for polls := 1; again.Sleep(ctx, rebuildPoll, nil); polls++ {
		switch status, err := s.Status(ctx, queue); {
		case err != nil:
			return err
		case !status.CatchingUp && status.RebuildError != "":
			return fmt.Errorf("the rebuild of %s did not begin: %s", queue, status.RebuildError)
		case !status.CatchingUp:
			return outcome{Action: "rebuild", Queue: queue}.print(command, "Rebuilt %s.", queue)
		case polls%rebuildNotes != 0:
		case status.HistoryLeft > 0:
			console.Note(command, "rebuilding: %d of %d events left", status.HistoryLeft, status.HistoryTotal)
		default:
			console.Note(command, "waiting for the app that runs %s (%s)", queue, state(status))
		}
	}
	return fmt.Errorf("stopped waiting, and the rebuild goes on: %w", ctx.Err())
}
