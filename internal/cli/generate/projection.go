package generate

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

func projectionCommand() *cobra.Command {
	var on []string
	command := &cobra.Command{
		Use:   "projection NAME --on TYPE,...",
		Short: "Add a module with a table that is built from history",
		Long: `Add a module with a table that is built from all past events, and can be rebuilt. To begin
with it counts the events of each type.`,
		Example: `  millrace new projection revenue --on order.paid,order.cancelled`,
		Args:    oneArgument("the projection's name"),
	}
	onFlag(command, &on)
	return generator(command, func(p *project.Project, args []string) error {
		events, err := requireEvents(p, on)
		if err != nil {
			return err
		}
		module, err := planModule(p, args[0])
		if err != nil {
			return err
		}
		return module.projection(p, events)
	})
}

// feed is a projection's subscription to one topic.
type feed struct {
	Topic *project.Topic
	// Reset names the method that empties its rows.
	Reset    string
	Handlers []handler
}

func (m newModule) projection(p *project.Project, events []project.Event) error {
	if m.name[0] == "sqlite" {
		return console.Usage.Errorf("%q cannot name a projection: SQLite reserves the tables whose names begin so", m.name.kebab())
	}
	var feeds []*feed
	var methods []string
	method := func(name words) string {
		methods = append(methods, source.Free(func(name string) bool { return slices.Contains(methods, name) }, name.unexported()))
		return methods[len(methods)-1]
	}
	for _, event := range events {
		if event.Topic.Kind != "Fanout" {
			return fmt.Errorf("%q is on the topic %s, a %s, and only a Fanout can have a projection", event.Type, event.Topic.Name, event.Topic.Kind)
		}
		if err := p.CanUse(m.dir, event); err != nil {
			return err
		}
		at := slices.IndexFunc(feeds, func(f *feed) bool { return f.Topic == event.Topic })
		if at < 0 {
			reset := method(append(words{"reset"}, split(event.Topic.Name)...))
			at, feeds = len(feeds), append(feeds, &feed{Topic: event.Topic, Reset: reset})
		}
		name := method(append(words{"on"}, eventWords(event)...))
		feeds[at].Handlers = append(feeds[at].Handlers, handler{
			Name: name, Test: "TestO" + name[1:], Service: "projection", Event: event, Tx: true,
		})
	}
	data := fields{"Package": m.name.flat(), "Name": m.name.kebab(), "Snake": m.name.snake(), "Table": m.name.snake() + "_counts", "Feeds": feeds}
	if err := createTested(p, filepath.Join(m.dir, "projection"), "projection", data); err != nil {
		return err
	}
	if err := create(p, filepath.Join(m.dir, "migrations", "001_counts.sql"), "projection.sql", data); err != nil {
		return err
	}
	if err := create(p, filepath.Join(m.dir, "module.go"), "projection_module.go", data); err != nil {
		return err
	}
	return p.Enlist(m.dir, m.name.kebab(), m.name.flat())
}
