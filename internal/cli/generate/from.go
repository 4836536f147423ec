package generate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/asyncapi"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/importer"
	"github.com/millrace/millrace/internal/cli/project"
)

// moduleFrom adds a module whose events are those of an AsyncAPI file. What had to be
// assumed goes to standard error.
func moduleFrom(command *cobra.Command, p *project.Project, name, file string, on []string, how handling) error {
	m, err := planModule(p, name)
	if err != nil {
		return err
	}
	contract, err := asyncapi.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return console.NotFound.Errorf("--from: %w", err)
	} else if err != nil {
		return err
	}
	dir := filepath.Join(m.dir, "events")
	imported, err := importer.Import(contract, on, p.Imports(dir), func(text string) string { return split(text).exported() })
	if err != nil {
		return err
	}
	if err := p.Create(filepath.Join(dir, "events.go"), imported.Source); err != nil {
		return err
	}
	if err := m.subscriberOf(p, imported.Topics, how); err != nil {
		return err
	}
	for _, note := range imported.Notes {
		if !console.IsJSON(command) {
			command.PrintErrln("note:", note)
		} else if err := json.NewEncoder(command.ErrOrStderr()).Encode(map[string]string{"note": note}); err != nil {
			return err
		}
	}
	return nil
}

// subscriberOf creates the module, with a subscription to each topic of its package events
// that has something to handle.
func (m newModule) subscriberOf(p *project.Project, topics []*importer.Topic, how handling) error {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t *importer.Topic) bool { return len(t.Handled) == 0 })
	if len(topics) == 0 {
		return m.subscriber(p, nil, how)
	}
	if err := m.createService(p); err != nil {
		return err
	}
	pkg, err := p.Package(filepath.Join(m.dir, "events"))
	if err != nil {
		return err
	}
	declared, uses := pkg.Topics(), map[string]int{}
	for _, planned := range topics {
		topic := declared[slices.IndexFunc(declared, func(t *project.Topic) bool { return t.Variable == planned.Variable })]
		how := how
		how.subscription = m.name.kebab()
		if uses[topic.Name]++; uses[topic.Name] > 1 {
			how.subscription += "-" + strconv.Itoa(uses[topic.Name])
		}
		if how.bind == nil || !topic.Routes() {
			how.bind = planned.Keys
		}
		if err := addOption(p, m.dir, func(c code) string {
			options := ""
			if planned.Default != "" {
				options = fmt.Sprintf("%sDefaultType(%s%s),\n", c.pkg("framework"), c.qualifier(pkg.Types), planned.Default)
			}
			return fmt.Sprintf("%sSubscribe(%s, %q,\n%s)", c.pkg("framework"), c.topic(topic), how.subscription, options)
		}); err != nil {
			return err
		}
		events := slices.DeleteFunc(slices.Clone(topic.Events), func(e project.Event) bool { return !slices.Contains(planned.Handled, e.Type) })
		if err := addHandlers(p, m.dir, events, how); err != nil {
			return err
		}
	}
	return nil
}
