package generate

import (
	"cmp"
	"fmt"
	"go/types"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

func handlerCommand() *cobra.Command {
	var in string
	var on []string
	var how handling
	command := &cobra.Command{
		Use:   "handler [NAME] --on TYPE,...",
		Short: "Make a module handle more events",
		Long: `Make a module handle more events. Each gets a method, named for its type unless NAME is
given. It joins the module's subscription to the event's topic, so that the order per key holds.`,
		Example: `  millrace new handler --in loyalty --on order.cancelled
  millrace new handler revoke --in loyalty --on order.cancelled --tx`,
		Args: cobra.MaximumNArgs(1),
	}
	inFlag(command, &in, currentModule)
	onFlag(command, &on)
	how.flags(command)
	command.Flags().StringVar(&how.subscription, "subscription", "", "the `name` of the subscription to join or to add (default: the module's own)")
	return generator(command, func(p *project.Project, args []string) error {
		events, err := requireEvents(p, on)
		if err != nil {
			return err
		}
		if len(args) > 0 {
			if len(events) > 1 {
				return console.Usage.Errorf("%d handlers cannot all be named %q; leave the name out, or add one at a time", len(events), args[0])
			}
			if how.name, err = parseName("a handler", args[0]); err != nil {
				return err
			}
		}
		dir, err := moduleDir(p, in)
		if err != nil {
			return err
		}
		return addHandlers(p, dir, events, how)
	})
}

// requireEvents is [project.Project.FindEvents] for a command that needs at least one.
func requireEvents(p *project.Project, on []string) ([]project.Event, error) {
	if len(on) == 0 {
		return nil, console.Usage.Errorf("name the events with --on, as in --on order.paid")
	}
	return p.FindEvents(on)
}

// handling is how the user wants events handled. The zero value has the defaults.
type handling struct {
	name         words
	subscription string
	tx           bool
	bind         []string
}

func (h *handling) flags(command *cobra.Command) {
	command.Flags().BoolVar(&h.tx, "tx", false, "give each handler a transaction, in which it takes effect once")
	command.Flags().StringSliceVar(&h.bind, "bind", nil, "the routing `keys` to receive from a direct or wildcard topic")
}

// handler is the data of the handler's templates.
type handler struct {
	Package, Name, Test string
	// Service is the receiver's type, or empty for a function.
	Service      string
	Event        project.Event
	Subscription string
	Tx           bool
	// HasLog is set if the service has a logger in the field log.
	HasLog bool
	// Apart makes the test subscribe the handler by itself, since the module needs more than
	// a test can guess, might not be bound to the sample's routing key, or computes the
	// subscription's name.
	Apart bool
}

// Option returns the handler as an option of framework.Subscribe, without the qualifier.
func (h handler) Option() string {
	on := "On"
	if h.Tx {
		on = "OnTx"
	}
	if h.Service == "" {
		return fmt.Sprintf("%sFunc(%s)", on, h.Name)
	}
	return fmt.Sprintf("%s((*%s).%s)", on, h.Service, h.Name)
}

func addHandlers(p *project.Project, dir string, events []project.Event, how handling) error {
	for _, event := range events {
		if err := addHandler(p, dir, event, events, how); err != nil {
			return err
		}
	}
	return nil
}

// addHandler adds that of one event, of all that the command adds.
func addHandler(p *project.Project, dir string, event project.Event, all []project.Event, how handling) error {
	module, err := moduleIn(p, dir)
	if err != nil {
		return err
	}
	if err := p.CanUse(dir, event); err != nil {
		return err
	}
	sub, err := pickSubscription(module, event, how)
	if err != nil {
		return err
	}
	if err := sub.checkWorker(event.Topic, all); err != nil {
		return err
	}
	if err := sub.checkFree(p, event.Topic); err != nil {
		return err
	}
	service := module.Service(sub.Scope())
	h := handler{
		Package: module.Types.Name(), Event: event, Subscription: cmp.Or(sub.Name, split(module.Name).kebab()),
		Tx: how.tx || sub.Option("Projection") != nil, Apart: !module.StandsAlone() || sub.mayMiss || sub.Name == "",
	}
	if service != nil {
		h.Service, h.HasLog = service.Obj().Name(), module.HasLogger(service)
	}
	name, err := handlerName(p, module, service, event, how.name)
	if err != nil {
		return err
	}
	h.Name, h.Test = name.unexported(), freeName(p, dir, "Test"+name.exported())
	if err := sub.add(module, event, h.Option()); err != nil {
		return err
	}
	return createTested(p, handlerStem(dir, name), "handler", h)
}

// handlerStem ends in a fixed word, so that no name makes it a test or a file for one platform.
func handlerStem(dir string, name words) string {
	if len(name) > 1 && name[0] == "on" {
		name = name[1:]
	}
	return filepath.Join(dir, name.snake()+"_handler")
}

// handlerName checks the name that was chosen. Without one it finds a free name for the event.
func handlerName(p *project.Project, module *project.Module, service *types.Named, event project.Event, chosen words) (words, error) {
	declared := p.Declared(module.Dir, true)
	taken := func(name string) bool {
		if service == nil {
			return declared[name]
		}
		member, _, _ := types.LookupFieldOrMethod(service, true, module.Types, name)
		return member != nil
	}
	usable := func(name words) bool { return source.Free(taken, name.unexported()) == name.unexported() }
	if chosen != nil {
		if !usable(chosen) {
			return nil, console.Usage.Errorf("%q cannot name a handler: Go or the module %s has that name already", chosen.unexported(), module.Name)
		}
		return chosen, nil
	}
	plain := append(words{"on"}, eventWords(event)...)
	for name, n := plain, 2; ; name, n = slices.Concat(plain, words{fmt.Sprint(n)}), n+1 {
		file := handlerStem(module.Dir, name) + ".go"
		if _, err := os.Lstat(file); usable(name) && err != nil && !slices.Contains(p.Changes.Created(module.Dir), file) {
			return name, nil
		}
	}
}

// eventWords names an event by its type, or by its Go name if the type is unfit for that.
func eventWords(event project.Event) words {
	if name := split(event.Type); len(name) > 0 && len(name.snake()) <= maxName {
		return name
	}
	if name := split(event.Go.Obj().Name()); len(name) > 0 {
		return name
	}
	return words{"event"}
}
