package operate

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/secret"
)

// event is an event in JSON. One that is taken from a broker may have no position.
type event struct {
	Position int64     `json:"position,omitempty"`
	ID       string    `json:"id"`
	Topic    string    `json:"topic"`
	Type     string    `json:"type"`
	Key      string    `json:"key"`
	Version  int64     `json:"version,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	TraceID  string    `json:"trace_id,omitempty"`
	payload
}

func newEvent(mask secret.Mask, e framework.Logged) event {
	return event{e.Position, e.ID, e.Topic, e.Type, e.Key, e.Version, e.Time.UTC(), e.TraceID, newPayload(mask, e.Headers, e.Body)}
}

// selection picks the events that match all its fields that are set.
type selection struct {
	topic, eventType, key string
	// limit is the most that are shown, or 0.
	limit uint
}

func selectionFlags(command *cobra.Command, limit uint) *selection {
	s := &selection{}
	command.Flags().StringVar(&s.eventType, "type", "", "only events of this type")
	command.Flags().StringVar(&s.key, "key", "", "only events with this key")
	command.Flags().UintVarP(&s.limit, "limit", "n", limit, "end after so many events; 0 for no limit")
	return s
}

func (s *selection) has(e framework.Logged) bool {
	return (s.topic == "" || s.topic == e.Topic) && (s.eventType == "" || s.eventType == e.Type) && (s.key == "" || s.key == e.Key)
}

func (s *selection) enough(shown int) bool { return s.limit > 0 && uint(shown) >= s.limit }

func eventsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "events [STREAM]",
		Short: "List the events of the log or of one aggregate, newest first",
		Example: `  millrace events
  millrace events order-17
  millrace events --topic orders --type order.paid --limit 0 --json`,
		Args: cobra.MaximumNArgs(1),
	}
	wanted := selectionFlags(command, 20)
	command.Flags().StringVar(&wanted.topic, "topic", "", "only events of this topic")
	return connected(command, logOnly, func(s *session, args []string) error {
		ctx, mask := command.Context(), secret.NewMask()
		list := newTable(command, "POSITION", "TIME", "TOPIC", "TYPE", "KEY", "BODY")
		for before := int64(0); ; {
			page, next, err := s.page(ctx, args, before)
			if err == nil && len(page) == 0 && before == 0 && len(args) > 0 {
				err = console.NotFound.Errorf("no aggregate has the id %q; for the key of plain events use --key", args[0])
			}
			for i := 0; i < len(page) && err == nil && !wanted.enough(list.rows); i++ {
				if e := page[i]; wanted.has(e) {
					err = list.add(newEvent(mask, e), e.Position, stamp(e.Time), e.Topic, e.Type, e.Key, brief(string(e.Body)))
				}
			}
			if before = next; err != nil || len(page) == 0 || wanted.enough(list.rows) {
				return list.end(err, "No events.")
			}
		}
	})
}

// page reads back through a stream, if one is named, or else the log. next is where it goes on.
func (s *session) page(ctx context.Context, stream []string, before int64) (page []framework.Logged, next int64, err error) {
	if len(stream) > 0 {
		if page, err = s.Stream(ctx, stream[0], before); len(page) > 0 {
			next = page[len(page)-1].Version
		}
	} else if page, err = s.Latest(ctx, before); len(page) > 0 {
		next = page[len(page)-1].Position
	}
	return page, next, err
}

func tailCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "tail [TOPIC]",
		Short: "Print events as they are published, and take none from any subscription",
		Long: `Print events as they are published, and take none from any subscription.

On RabbitMQ it listens to the topic with a queue of its own, and so sees what any program
sends. With no topic, or on the embedded transport, it follows the store's log.`,
		Example: `  millrace tail
  millrace tail orders --type order.paid --json
  millrace tail orders --no-store`,
		Args: cobra.MaximumNArgs(1),
	}
	wanted := selectionFlags(command, 0)
	return connected(command, queues, func(s *session, args []string) error {
		if len(args) > 0 {
			wanted.topic = args[0]
		} else if s.database == "" {
			return console.Usage.Errorf("without a store, name the topic")
		}
		if s.amqp != "" && wanted.topic == "" {
			console.Note(command, "Following this store's log; to see what other services publish, name a topic.")
		}
		ctx, stop := context.WithCancel(command.Context())
		defer stop()
		mask, shown := secret.NewMask(), 0
		err := s.Tail(ctx, wanted.topic, func(e framework.Logged) error {
			if !wanted.has(e) || wanted.enough(shown) {
				return nil
			}
			if shown++; wanted.enough(shown) {
				stop()
			}
			return console.Print(command, newEvent(mask, e), func(out io.Writer) { row(out, stamp(e.Time), e.Topic, e.Type, e.Key, string(e.Body)) })
		})
		if ctx.Err() != nil {
			return nil // which is how a tail ends
		}
		return err
	})
}
