package generate

import (
	"fmt"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

const topicUsage = "the `name` of the module's topic, new or not (default: its variable Topic)"

func eventCommand() *cobra.Command {
	var in, topic string
	var specs []string
	command := &cobra.Command{
		Use:   "event TYPE",
		Short: "Add an event to a module's contract",
		Long: `Add an event to a module's package events, and list it in the topic. The module's first
event brings both. The first string field that is named id, or ends in it, is the event's key.

A field is a string, bool, int, int64, float64 or time, or a list of one, such as []string.`,
		Example: `  millrace new event points.earned --in loyalty
  millrace new event points.spent --in loyalty --field customer_id,points:int,at:time`,
		Args: oneArgument("the event's type, such as order.paid"),
	}
	inFlag(command, &in, currentModule)
	command.Flags().StringVar(&topic, "topic", "", topicUsage)
	command.Flags().StringSliceVar(&specs, "field", []string{"id"}, "the `fields`, each NAME for a string or NAME:TYPE")
	return generator(command, func(p *project.Project, args []string) error {
		members, err := parseFields(specs)
		if err != nil {
			return err
		}
		dir, err := moduleDir(p, in)
		if err != nil {
			return err
		}
		_, err = addEvent(p, dir, topic, args[0], members)
		return err
	})
}

var typeSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*([-_.][A-Za-z0-9]+)*$`)

// maxType keeps the names of an event's files within every file system's limit.
const maxType = 100

// addEvent adds an event to a topic of the module in a folder.
func addEvent(p *project.Project, moduleDir, topicName, eventType string, members []field) (added project.Event, err error) {
	if !typeSyntax.MatchString(eventType) || len(eventType) > maxType {
		return added, console.Usage.Errorf("%q cannot be an event's type: write up to %d letters and digits, "+
			"with single dots, dashes or underscores between them, as in order.paid", eventType, maxType)
	}
	events, err := p.Events()
	if err != nil {
		return added, err
	}
	if at := slices.IndexFunc(events, func(e project.Event) bool { return e.Type == eventType }); at >= 0 {
		return added, fmt.Errorf("the event %q exists already, as %s", eventType, events[at].Go)
	}
	topic, err := ownTopic(p, moduleDir, topicName)
	if err != nil {
		return added, err
	}
	pkg := topic.Package
	name := eventName(p, pkg.Dir, eventType)
	if err := pkg.Edit(topic.Call, func(edit *source.Edit) error { return edit.Append(topic.Call, name+"{}", false) }); err != nil {
		return added, err
	}
	// The last word keeps a type such as user.test or build.linux from naming a special file.
	stem := filepath.Join(pkg.Dir, split(eventType).snake()+"_event")
	data := fields{"Package": pkg.Types.Name(), "Name": name, "Type": eventType, "Fields": members, "Key": keyOf(members)}
	if err := create(p, stem+".go", "event.go", data); err != nil {
		return added, err
	}
	found, err := p.FindEvents([]string{eventType})
	if err != nil {
		return added, err
	}
	data["Event"], data["JSON"], data["Test"] = found[0], sampleJSON(members), freeName(p, pkg.Dir, "Test"+name)
	return found[0], create(p, stem+"_test.go", "event_test.go", data)
}

// eventName is Paid for order.paid, or OrderPaid if that is taken.
func eventName(p *project.Project, dir, eventType string) string {
	full := split(eventType).exported()
	if _, rest, _ := strings.Cut(eventType, "."); token.IsExported(split(rest).exported()) {
		return freeName(p, dir, split(rest).exported(), full)
	}
	return freeName(p, dir, full)
}
