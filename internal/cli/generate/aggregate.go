package generate

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
)

func aggregateCommand() *cobra.Command {
	var in, topic string
	command := &cobra.Command{
		Use:   "aggregate NAME",
		Short: "Add an event-sourced aggregate",
		Long: `Add an event-sourced aggregate: its state, the events NAME.opened and NAME.closed, and a
command that decides. Constructors can then ask for its *framework.Repository.`,
		Example: `  millrace new aggregate invoice
  millrace new aggregate credit-note --in billing`,
		Args: oneArgument("the aggregate's name"),
	}
	inFlag(command, &in, "a new one of the same name")
	command.Flags().StringVar(&topic, "topic", "", topicUsage)
	return generator(command, func(p *project.Project, args []string) error {
		name, err := parseName("an aggregate", args[0])
		if err != nil {
			return err
		}
		if in != "" {
			dir, err := moduleDir(p, in)
			if err != nil {
				return err
			}
			return addAggregate(p, dir, topic, name)
		}
		module, err := planModule(p, args[0])
		if err != nil {
			return fmt.Errorf("%w (--in puts the aggregate into a module that the app has)", err)
		}
		if err := module.create(p, "keeps each "+name.kebab()+" as a stream of events.", false); err != nil {
			return err
		}
		return addAggregate(p, module.dir, topic, name)
	})
}

func addAggregate(p *project.Project, dir, topic string, name words) error {
	state := name.exported()
	if freeName(p, dir, state) != state {
		return console.Usage.Errorf("%q cannot name an aggregate: the module has the name %s already", name.kebab(), state)
	}
	modules, err := p.Modules()
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(modules, func(m *project.Module) bool { return m.HasAggregate(name.kebab()) }); at >= 0 {
		return fmt.Errorf("the aggregate %s exists already, in the module %s", name.kebab(), modules[at].Name)
	}
	id := field{name: slices.Concat(name, words{"id"}), Kind: "string"}
	opened, err := addEvent(p, dir, topic, name.snake()+".opened", []field{id})
	if err != nil {
		return err
	}
	closed, err := addEvent(p, dir, opened.Topic.Name, name.snake()+".closed", []field{id})
	if err != nil {
		return err
	}
	module, err := moduleIn(p, dir)
	if err != nil {
		return err
	}
	option := freeName(p, dir, name.unexported()+"Aggregate")
	err = createTested(p, filepath.Join(dir, name.snake()+"_aggregate"), "aggregate", fields{
		"Package": module.Types.Name(), "Name": name.kebab(), "State": state, "Option": option, "ID": id.GoName(),
		"Opened": opened, "Closed": closed, "Err": freeName(p, dir, "Err"+state+"NotOpen"),
		"TestClose": freeName(p, dir, "Test"+state+"ClosesOnce"), "TestStore": freeName(p, dir, "Test"+state+"IsStored"),
	})
	if err != nil {
		return err
	}
	return addOption(p, dir, func(code) string { return option })
}
