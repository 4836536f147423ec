package operate

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/secret"
)

func poisonCommand() *cobra.Command {
	return group("poison", "List, show, redrive and discard messages that failed for good",
		poisonListCommand(), poisonShowCommand(),
		mendCommand(&cobra.Command{
			Use:   "redrive QUEUE [ID...]",
			Short: "Send poisoned messages back to their subscription, with all attempts anew",
			Example: `  millrace poison redrive orders.email --all
  millrace poison redrive orders.email --cause 'mailbox full' --yes`,
		}, mending{(*framework.Operator).Redrive, "This runs the handlers of %s again for %s.", "Redrove", false}),
		mendCommand(&cobra.Command{
			Use:     "discard QUEUE [ID...]",
			Short:   "Drop poisoned messages for good, and let those held behind them run",
			Example: "  millrace poison discard orders.email --key order-17",
		}, mending{(*framework.Operator).Discard, "This drops from %s, for good, %s.", "Discarded", true}),
	)
}

// poisoned is a poisoned message in JSON. A list leaves its payload out.
type poisoned struct {
	Queue    string    `json:"queue"`
	ID       string    `json:"id"`
	Type     string    `json:"type"`
	Key      string    `json:"key"`
	Time     time.Time `json:"time,omitzero"`
	FailedAt time.Time `json:"failed_at,omitzero"`
	Attempts int       `json:"attempts"`
	Cause    string    `json:"cause"`
	TraceID  string    `json:"trace_id,omitempty"`
	payload
}

func newPoisoned(mask secret.Mask, queue string, f framework.Failed) poisoned {
	return poisoned{
		Queue: queue, ID: f.ID, Type: f.Type, Key: f.Key, Time: f.Time.UTC(), FailedAt: f.FailedAt.UTC(),
		Attempts: f.Attempts, Cause: mask.Text(f.Cause), TraceID: f.TraceID,
	}
}

func filterFlags(command *cobra.Command) *framework.Filter {
	filter, flags := &framework.Filter{}, command.Flags()
	flags.StringVar(&filter.Type, "type", "", "only messages of this type")
	flags.StringVar(&filter.Key, "key", "", "only messages with this key")
	flags.StringVar(&filter.Cause, "cause", "", "only messages whose cause has this text")
	flags.Var(moment{&filter.Since}, "since", "only messages that failed since this time, or this long ago")
	flags.Var(moment{&filter.Before}, "before", "only messages that failed before this time, or this long ago")
	return filter
}

func poisonListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "list [QUEUE]",
		Short: "List the poisoned messages of one subscription, or of all",
		Example: `  millrace poison list
  millrace poison list orders.email --since 2h --json`,
		Args: cobra.MaximumNArgs(1),
	}
	filter := filterFlags(command)
	return connected(command, queues, func(s *session, args []string) error {
		mask := secret.NewMask()
		list := newTable(command, "QUEUE", "ID", "TYPE", "KEY", "FAILED", "ATTEMPTS", "CAUSE")
		err := console.Track(command, "messages read", func(ctx context.Context) error {
			statuses, err := s.statuses(ctx, args)
			for i := 0; i < len(statuses) && err == nil; i++ {
				err = s.EachPoisoned(ctx, statuses[i].Queue, *filter, func(f framework.Failed) error {
					p := newPoisoned(mask, statuses[i].Queue, f)
					return list.add(p, p.Queue, p.ID, p.Type, p.Key, stamp(p.FailedAt), p.Attempts, brief(p.Cause))
				})
			}
			return err
		})
		return list.end(err, "No poisoned messages.")
	})
}

func poisonShowCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "show QUEUE ID",
		Short:   "Show a poisoned message with its cause, headers and body",
		Example: "  millrace poison show orders.email 0194f0c2-7d3a-7b61-9c1e-52a8f3d4e6b7",
		Args:    cobra.ExactArgs(2),
	}
	return connected(command, queues, func(s *session, args []string) error {
		var f framework.Failed
		err := console.Track(command, "messages read", func(ctx context.Context) (err error) {
			f, err = s.ShowPoisoned(ctx, args[0], args[1])
			return err
		})
		if err != nil {
			return err
		}
		mask := secret.NewMask()
		p := newPoisoned(mask, args[0], f)
		p.payload = newPayload(mask, f.Headers, f.Body)
		return console.Print(command, p, func(out io.Writer) {
			facts := newColumns(out)
			for _, fact := range [][]any{
				{"Queue", p.Queue}, {"ID", p.ID}, {"Type", p.Type}, {"Key", p.Key}, {"Published", stamp(p.Time)},
				{"Failed", stamp(p.FailedAt)}, {"Attempts", p.Attempts}, {"Trace", p.TraceID},
			} {
				row(facts, fact...)
			}
			for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
				row(facts, "Header", name+": "+p.Headers[name])
			}
			facts.Flush()
			fmt.Fprintf(out, "\nCause:\n%s\n\nBody:\n%s\n", console.Block(p.Cause), console.Block(string(f.Body)))
		})
	})
}

// mending is a way to take messages out of a poison queue.
type mending struct {
	act func(*framework.Operator, context.Context, string, framework.Filter) (int, error)
	// consequence takes the queue and the number of messages.
	consequence, done string
	// final asks even for messages that are named by id.
	final bool
}

func mendCommand(command *cobra.Command, how mending) *cobra.Command {
	filter := filterFlags(command)
	command.Flags().BoolVar(&filter.All, "all", false, "every message of the poison queue")
	console.Asks(command)
	command.Args = cobra.MatchAll(cobra.MinimumNArgs(1), func(_ *cobra.Command, args []string) error {
		narrowed := len(args) > 1 || filter.Type+filter.Key+filter.Cause != "" || !filter.Since.IsZero() || !filter.Before.IsZero()
		if narrowed == filter.All {
			return console.Usage.Errorf("choose the messages either with --all, or by id, --type, --key, --cause, --since or --before")
		}
		return nil
	})
	return connected(command, queues, func(s *session, args []string) (err error) {
		queue, n := args[0], 0
		if filter.IDs = args[1:]; len(filter.IDs) > 0 || !console.Agreed(command) {
			n, err = s.pin(command, queue, filter)
		}
		if err == nil && n > 0 && (how.final || len(filter.IDs) == 0) {
			err = console.Confirm(command, fmt.Sprintf(how.consequence, queue, count(n, "message")))
		}
		if err == nil && (n > 0 || console.Agreed(command)) {
			err = console.Track(command, "messages read", func(ctx context.Context) (err error) {
				if n, err = how.act(s.Operator, ctx, queue, *filter); err != nil {
					return fmt.Errorf("after %s: %w", count(n, "message"), err)
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
		return outcome{Action: command.Name(), Queue: queue, Count: &n}.print(command, "%s %s of %s.", how.done, count(n, "message"), queue)
	})
}

// pin counts a filter's matches, and narrows it so that it spares what fails later. It
// fails if an id matches nothing.
func (s *session) pin(command *cobra.Command, queue string, filter *framework.Filter) (n int, err error) {
	var last time.Time
	missing := slices.Clone(filter.IDs)
	err = console.Track(command, "messages read", func(ctx context.Context) error {
		return s.EachPoisoned(ctx, queue, *filter, func(f framework.Failed) error {
			if n++; f.FailedAt.After(last) {
				last = f.FailedAt
			}
			missing = slices.DeleteFunc(missing, func(id string) bool { return id == f.ID })
			return nil
		})
	})
	if err == nil && len(missing) > 0 {
		err = console.NotFound.Errorf("the poison queue of %s has no matching message %q; nothing was changed", queue, missing[0])
	}
	filter.Before = last.Add(time.Nanosecond)
	return n, err
}
