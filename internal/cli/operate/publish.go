package operate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/cli/console"
)

// publication is what the flags of publish say.
type publication struct {
	each    framework.RawMessage
	file    string
	headers []string
	raw     bool
}

func publishCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "publish TOPIC TYPE [JSON]",
		Short: "Publish events from an argument, a file or standard input",
		Long: `Publish events from an argument, a file or standard input.

The input is one JSON value, JSON lines, or an array with an event for each element. Each
value is sent byte for byte, and nothing is sent unless all are valid. With a store the
events go to its log, all or none; without one, straight to the broker.`,
		Example: `  millrace publish orders order.paid '{"order_id":"17"}' --key 17
  millrace publish orders order.paid --file paid.jsonl --header source=import
  millrace publish scans scan.taken --raw --content-type image/png < scan.png`,
		Args: cobra.RangeArgs(2, 3),
	}
	var p publication
	flags := command.Flags()
	flags.StringVarP(&p.file, "file", "f", "", "read the input from this file")
	flags.StringVar(&p.each.Key, "key", "", "the key that orders the events")
	flags.StringVar(&p.each.RoutingKey, "routing-key", "", "the routing key, on a topic that is routed")
	flags.StringArrayVar(&p.headers, "header", nil, "a header, as NAME=VALUE; repeatable")
	flags.BoolVar(&p.raw, "raw", false, "send the whole input as one body, whatever it is")
	flags.StringVar(&p.each.ContentType, "content-type", "", "the media type of a --raw body")
	command.MarkFlagsRequiredTogether("raw", "content-type")
	return connected(command, queues, func(s *session, args []string) error { return p.run(command, s, args) })
}

func (p *publication) run(command *cobra.Command, s *session, args []string) error {
	topic := args[0]
	messages, err := p.messages(command, args[1], args[2:])
	if err != nil {
		return err
	}
	err = console.Track(command, "events accepted", func(ctx context.Context) error {
		for _, header := range p.headers {
			name, value, found := strings.Cut(header, "=")
			if !found {
				return console.Usage.Errorf("a --header is not of the form NAME=VALUE")
			}
			ctx = framework.WithHeader(ctx, name, value)
		}
		return s.Publish(ctx, topic, messages...)
	})
	if err != nil {
		return err
	}
	n := len(messages)
	return outcome{Action: "publish", Topic: topic, Count: &n}.print(command, "Published %s to %s.", count(n, "event"), topic)
}

func (p *publication) messages(command *cobra.Command, eventType string, inline []string) ([]framework.RawMessage, error) {
	if eventType == "" && !p.raw {
		return nil, console.Usage.Errorf("TYPE is empty, which would poison the events in typed subscriptions; only --raw sends none")
	}
	input, err := p.read(command, inline)
	if err != nil {
		return nil, err
	}
	m := p.each
	if m.Type, m.Body = eventType, input; p.raw {
		return []framework.RawMessage{m}, nil
	}
	values, err := splitJSON(input)
	if err != nil {
		return nil, console.Failed.Errorf("nothing was published: %w", err)
	}
	messages := slices.Repeat([]framework.RawMessage{m}, len(values))
	for i, value := range values {
		messages[i].Body = value
	}
	return messages, nil
}

func (p *publication) read(command *cobra.Command, inline []string) ([]byte, error) {
	switch {
	case len(inline) > 0 && p.file != "":
		return nil, console.Usage.Errorf("give the body as an argument or with --file, not both")
	case len(inline) > 0 && inline[0] != "-":
		return []byte(inline[0]), nil
	case p.file != "" && p.file != "-":
		input, err := os.ReadFile(p.file)
		if errors.Is(err, fs.ErrNotExist) {
			err = console.NotFound.Errorf("--file: %w", err)
		}
		return input, err
	case console.Interactive(command):
		return nil, console.Usage.Errorf("give the body as an argument, with --file or through a pipe")
	default:
		return console.Input(command)
	}
}
