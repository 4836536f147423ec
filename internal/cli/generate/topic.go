package generate

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
)

// ownTopic returns a topic of the module in a folder, which it adds if need be. Without a
// name that is the variable Topic, or else the only topic.
func ownTopic(p *project.Project, dir, name string) (*project.Topic, error) {
	all, err := p.Topics()
	if err != nil {
		return nil, err
	}
	own := slices.DeleteFunc(slices.Clone(all), func(t *project.Topic) bool { return !project.Within(t.Package.Dir, dir) })
	module, err := moduleIn(p, dir)
	if err != nil {
		return nil, err
	}
	for _, topic := range own {
		usual := name == "" && (topic.Variable == "Topic" || len(own) == 1)
		if usual && module.OnlyListens(topic) {
			return nil, console.Usage.Errorf("the module only subscribes to %s, which may be another team's; name a topic with --topic, new or not", topic.Name)
		}
		if usual || topic.Name == name {
			return topic, nil
		}
	}
	if name == "" && len(own) > 0 {
		return nil, console.Usage.Errorf("the module has several topics; name one with --topic, new or not, as in --topic %s", own[0].Name)
	}
	name = cmp.Or(name, split(module.Name).kebab())
	if !typeSyntax.MatchString(name) || len(name) > maxType || strings.HasPrefix(name, "amq.") || strings.HasPrefix(name, "millrace.") {
		return nil, console.Usage.Errorf("%q cannot name a topic: write up to %d letters and digits, with single dots, dashes or "+
			`underscores between them, and begin with neither "amq." nor "millrace."`, name, maxType)
	}
	if at := slices.IndexFunc(all, func(t *project.Topic) bool { return t.Name == name }); at >= 0 {
		return nil, fmt.Errorf("the topic %s belongs to %s; pick another name with --topic", name, all[at].Package.Path)
	}
	return addTopic(p, module, name, len(own) == 0)
}

// addTopic declares a topic without events in a module's package events.
func addTopic(p *project.Project, module *project.Module, name string, first bool) (*project.Topic, error) {
	dir := filepath.Join(module.Dir, "events")
	data := fields{"Package": "events", "Module": module.Types.Name(), "Name": name}
	pkg, err := p.Package(dir)
	if err != nil {
		return nil, err
	}
	if data["NewPackage"] = pkg == nil; pkg != nil {
		data["Package"] = pkg.Types.Name()
	}
	file, variable := "topic.go", "Topic"
	if !first {
		file, variable = split(name).snake()+"_topic.go", split(name).exported()+"Topic"
	}
	data["Variable"] = freeName(p, dir, variable)
	if err := create(p, filepath.Join(dir, file), "topic.go", data); err != nil {
		return nil, err
	}
	if pkg, err = p.Package(dir); err != nil {
		return nil, err
	}
	topics := pkg.Topics()
	topic := topics[slices.IndexFunc(topics, func(t *project.Topic) bool { return t.Name == name })]
	return topic, addOption(p, module.Dir, func(c code) string { return c.pkg("framework") + "Produces(" + c.topic(topic) + ")" })
}
