package generate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

func moduleCommand() *cobra.Command {
	var on []string
	var how handling
	command := &cobra.Command{
		Use:   "module NAME",
		Short: "Add a module: its own folder, and one line in the app's list",
		Example: `  millrace new module loyalty --on order.paid
  millrace new module gift-cards --on order.paid,order.cancelled --tx
  millrace new module deliveries --from ../carrier/asyncapi.yaml --on parcel.delivered
  millrace new module billing`,
		Args: oneArgument("the module's name"),
	}
	onFlag(command, &on)
	how.flags(command)
	from := command.Flags().String("from", "", "take the events from another app's AsyncAPI `file`, YAML or JSON; --on picks among them")
	return generator(command, func(p *project.Project, args []string) error {
		if command.Flags().Changed("from") {
			return moduleFrom(command, p, args[0], *from, on, how)
		}
		find := requireEvents
		if !slices.ContainsFunc([]string{"on", "tx", "bind"}, command.Flags().Changed) {
			find = (*project.Project).FindEvents
		}
		events, err := find(p, on)
		if err != nil {
			return err
		}
		module, err := planModule(p, args[0])
		if err != nil {
			return err
		}
		return module.subscriber(p, events, how)
	})
}

// newModule is a module that the app does not have yet.
type newModule struct {
	name words
	dir  string
}

// planModule checks that a module can have a name, and gives it its folder.
func planModule(p *project.Project, text string) (newModule, error) {
	name, err := parseName("a module", text)
	if err != nil {
		return newModule{}, err
	}
	m := newModule{name, filepath.Join(p.Home, name.flat())}
	if err := checkPackageName(name.flat()); err != nil {
		return m, err
	}
	if p.Home == p.App && name.flat() == filepath.Base(p.App) {
		return m, console.Usage.Errorf("%q cannot name a module: go build gives that name to the app's executable", text)
	}
	if _, err := os.Lstat(m.dir); err == nil {
		return m, fmt.Errorf("%s exists already; pick another name, or add to it with millrace new handler --in %s", m.dir, name.kebab())
	}
	if other, err := p.FindModule(text); err == nil {
		return m, fmt.Errorf("the module %s exists already, in %s", other.Name, other.Dir)
	}
	return m, nil
}

// create writes module.go, with a service if asked, and adds the module to the app's list.
// purpose ends the sentence "Package NAME ...".
func (m newModule) create(p *project.Project, purpose string, service bool) error {
	data := fields{"Package": m.name.flat(), "Name": m.name.kebab(), "Purpose": purpose, "Service": service}
	if err := create(p, filepath.Join(m.dir, "module.go"), "module.go", data); err != nil {
		return err
	}
	return p.Enlist(m.dir, m.name.kebab(), m.name.flat())
}

func (m newModule) createService(p *project.Project) error {
	return m.create(p, "is a module of the app. It knows the others only by their events.", true)
}

// subscriber creates the module with a service that handles some events.
func (m newModule) subscriber(p *project.Project, events []project.Event, how handling) error {
	if err := m.createService(p); err != nil {
		return err
	}
	if len(events) == 0 {
		return create(p, filepath.Join(m.dir, "module_test.go"), "module_test.go", fields{"Package": m.name.flat()})
	}
	return addHandlers(p, m.dir, events, how)
}

// moduleIn returns the module in a folder, as the changes so far have left it.
func moduleIn(p *project.Project, dir string) (*project.Module, error) {
	pkg, err := p.Package(dir)
	if err != nil {
		return nil, err
	}
	return pkg.Module(), nil
}

// addOption adds an fx option to the module in a folder.
func addOption(p *project.Project, dir string, option func(code) string) error {
	module, err := moduleIn(p, dir)
	if err != nil {
		return err
	}
	return module.Edit(module.Call, func(edit *source.Edit) error {
		return edit.Append(module.Call, option(code{edit.Imports}), true)
	})
}
