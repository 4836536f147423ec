package operate

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
)

func renameCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rename QUEUE NAME",
		Short: "Give a stopped subscription another name, and keep its place, inbox and messages",
		Long: `Give a stopped subscription another name, and keep its place, inbox and messages.

Stop every process that has it, rename it, and then start the build that has the new name.
Producers may go on. If the command is cut short, run it again.`,
		Example: "  millrace subscriptions rename orders.email mailer",
		Args:    cobra.ExactArgs(2),
	}
	console.Asks(command)
	return connected(command, stored, func(s *session, args []string) error {
		queue, name, renamed := args[0], args[1], ""
		var err error
		if !console.Agreed(command) { // so that nobody is asked about a typo
			_, err = s.Status(command.Context(), queue)
		}
		if err == nil {
			err = console.Confirm(command, fmt.Sprintf("This renames %s to %s, and builds with the old name will no longer start.", queue, name))
		}
		if err == nil {
			err = console.Track(command, "records and messages moved", func(ctx context.Context) (err error) {
				renamed, err = s.Rename(ctx, queue, name)
				return err
			})
		}
		if err != nil {
			return err
		}
		return outcome{Action: "rename", Queue: queue, To: renamed}.print(command, "Renamed %s to %s. Start the build that has the new name.", queue, renamed)
	})
}

var errCounted = errors.New("only counted")

func removeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "remove QUEUE",
		Short:   "Delete a stopped subscription with its queues, its messages and its inbox",
		Example: "  millrace subscriptions remove orders.loyalty",
		Args:    cobra.ExactArgs(1),
	}
	console.Asks(command)
	return connected(command, queues, func(s *session, args []string) error {
		queue, dropped := args[0], 0
		// The question comes from a call of its own, so that no lock is held while a person thinks.
		err := s.Remove(command.Context(), queue, func(messages int64) error {
			dropped = int(messages)
			return errCounted
		})
		if errors.Is(err, errCounted) {
			err = console.Confirm(command, fmt.Sprintf("This deletes %s and drops its %s for good.", queue, count(dropped, "message")))
		}
		if err == nil {
			err = console.Track(command, "records deleted", func(ctx context.Context) error {
				return s.Remove(ctx, queue, func(messages int64) error {
					dropped = int(messages)
					return nil
				})
			})
		}
		if err != nil {
			return err
		}
		return outcome{Action: "remove", Queue: queue, Count: &dropped}.print(command, "Removed %s, and dropped %s.", queue, count(dropped, "message"))
	})
}
