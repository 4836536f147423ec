package operate

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completeWithin is how long a person at a prompt is kept waiting.
const completeWithin = 2 * time.Second

// complete offers the store's queues or topics, if the command's usage starts with one.
func (c *connection) complete(command *cobra.Command, args []string, typed string) (names []string, _ cobra.ShellCompDirective) {
	_, usage, _ := strings.Cut(strings.ReplaceAll(command.Use, "[", ""), " ")
	topics := strings.HasPrefix(usage, "TOPIC")
	if len(args) > 0 || !topics && !strings.HasPrefix(usage, "QUEUE") {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(command.Context(), completeWithin)
	defer cancel()
	command.SetContext(ctx)
	_ = c.use(command, logOnly, func(s *session) error { // a failure offers nothing
		all, err := s.Subscriptions(ctx)
		for _, status := range all {
			name := status.Queue
			if topics {
				name = status.Topic
			}
			if strings.HasPrefix(name, typed) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		return err
	})
	return names, cobra.ShellCompDirectiveNoFileComp
}
