package operate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/target"
)

func topologyCommand() *cobra.Command {
	command := showTopology(&cobra.Command{
		Use:   "topology",
		Short: "Show an app's topics and subscriptions, as its code declares them",
		Example: `  millrace topology
  millrace topology --app ./cmd/shop --mermaid
  millrace topology apply`,
	}, target.App.Describe)
	command.AddCommand(showTopology(&cobra.Command{
		Use:   "apply",
		Short: "Migrate an app's store and declare its topology, without starting it",
		Long: `Migrate an app's store and declare its topology, without starting it.

From then on its queues collect events. The app finds its store and its broker as it
always does, so give this command the app's environment.`,
		Example: "  AMQP_URL=amqp://localhost millrace topology apply --app ./shop",
	}, target.App.Apply))
	return command
}

func showTopology(command *cobra.Command, ask func(target.App, context.Context) (catalog.App, error)) *cobra.Command {
	app := target.Flags(command)
	mermaid := command.Flags().Bool("mermaid", false, "print a Mermaid flowchart")
	command.Args = cobra.NoArgs
	command.RunE = func(*cobra.Command, []string) error {
		if *mermaid && console.IsJSON(command) {
			return console.Usage.Errorf("choose either --mermaid or --json")
		}
		described, err := ask(*app, command.Context())
		if err != nil {
			return err
		}
		if command.Name() == "apply" {
			console.Note(command, "Declared the topology of %s.", described.Name)
		}
		write := writeOutline
		if *mermaid {
			write = writeMermaid
		}
		return console.Print(command, described, func(out io.Writer) { write(out, described) })
	}
	return command
}

func writeOutline(out io.Writer, app catalog.App) {
	row(out, "app "+app.Name)
	for _, topic := range app.Topics {
		traits := cmp.Or(string(topic.Kind), "fanout")
		if topic.Produced {
			traits += ", produced here"
		}
		fmt.Fprintf(out, "\ntopic %s (%s)\n", topic.Name, traits)
		for _, event := range topic.Events {
			row(out, fmt.Sprintf("  event %s v%d", event.Type, event.Version))
		}
		for _, sub := range app.Subscriptions {
			if sub.Topic == topic.Name {
				row(out, fmt.Sprintf("  queue %s (%s): %s", sub.Queue, traitsOf(sub), handled(sub)))
			}
		}
	}
}

func traitsOf(sub catalog.Subscription) string {
	traits := []string{"unordered"}
	if sub.Ordered {
		traits[0] = "ordered"
	}
	if sub.Partitions > 1 {
		traits = append(traits, count(sub.Partitions, "partition"))
	}
	if sub.Projection {
		traits = append(traits, "projection")
	}
	if sub.Layout != nil && len(sub.Layout.Bindings) > 0 {
		traits = append(traits, "bound to "+strings.Join(sub.Layout.Bindings, " "))
	}
	return strings.Join(traits, ", ")
}

func handled(sub catalog.Subscription) string {
	if sub.All {
		return "all types"
	}
	return strings.Join(sub.Types, ", ")
}

// writeMermaid numbers its nodes, since a name may be one of Mermaid's keywords.
func writeMermaid(out io.Writer, app catalog.App) {
	entities := strings.NewReplacer("#", "#35;", `"`, "#quot;", "<", "#lt;", ">", "#gt;", "`", "#96;")
	label := func(text string) string { return `"` + entities.Replace(console.Line(text)) + `"` }
	fmt.Fprintf(out, "flowchart LR\n  app([%s])\n", label(app.Name))
	for t, topic := range app.Topics {
		fmt.Fprintf(out, "  t%d{{%s}}\n", t, label(topic.Name))
		if topic.Produced {
			fmt.Fprintf(out, "  app --> t%d\n", t)
		}
		for q, sub := range app.Subscriptions {
			if sub.Topic == topic.Name {
				fmt.Fprintf(out, "  t%d -->|%s| q%d[%s]\n", t, label(handled(sub)), q, label(sub.Queue))
			}
		}
	}
}
