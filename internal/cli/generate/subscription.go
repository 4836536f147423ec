package generate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

// subscription is the one that a new handler joins. Its Call is nil if it is new as well.
type subscription struct {
	project.Subscription
	// bind has the routing keys that it lacks.
	bind []string
	// mayMiss is set if it gets only some events of the type.
	mayMiss bool
}

func pickSubscription(module *project.Module, event project.Event, how handling) (sub subscription, err error) {
	if how.subscription != "" {
		if _, err := parseName("a subscription", how.subscription); err != nil {
			return sub, err
		}
	}
	name := cmp.Or(how.subscription, split(module.Name).kebab())
	existing := module.Subscriptions(event.Topic)
	switch named := slices.IndexFunc(existing, func(s project.Subscription) bool { return s.Name == name }); {
	case named >= 0:
		sub.Subscription = existing[named]
	case how.subscription == "" && len(existing) > 0:
		sub.Subscription = existing[0]
	case module.HasProcess(name):
		sub.Subscription = module.NewSubscription(name + "-handlers")
	default:
		sub.Subscription = module.NewSubscription(name)
	}
	if sub.Handles(event) {
		return sub, fmt.Errorf("the module %s handles %q already; for a second handler, name another subscription with --subscription",
			module.Name, event.Type)
	}
	if how.tx && sub.Option("Broadcast") != nil {
		return sub, console.Usage.Errorf("--tx: the subscription %s is a Broadcast, which has no transactions", sub.Name)
	}
	return sub, sub.route(event, how.bind)
}

// checkFree refuses a new subscription whose queue the app has already.
func (s subscription) checkFree(p *project.Project, topic *project.Topic) error {
	if s.Call != nil {
		return nil
	}
	modules, err := p.Modules()
	for _, module := range modules {
		for _, other := range module.Subscriptions(topic) {
			if topic.Kind == "WorkQueue" {
				return fmt.Errorf("the module %s works on the queue %s already, and an app has one worker for each; "+
					"for more at once, give that framework.Concurrency", module.Name, topic.Name)
			}
			if other.Name == s.Name {
				return fmt.Errorf("the module %s has the subscription %s to %s already; pick another name", module.Name, s.Name, topic.Name)
			}
		}
	}
	return err
}

// checkWorker refuses a new worker of a work queue that would not handle all of its jobs.
func (s subscription) checkWorker(topic *project.Topic, handled []project.Event) error {
	if topic.Kind != "WorkQueue" || s.Call != nil {
		return nil
	}
	for _, job := range topic.Events {
		if !slices.Contains(handled, job) {
			return console.Usage.Errorf("a worker of the queue %s poisons the jobs that it has no handler for; add %s to --on", topic.Name, job.Type)
		}
	}
	return nil
}

// route picks the keys that bring an event to the subscription: those chosen, or else the usual.
func (s *subscription) route(event project.Event, chosen []string) error {
	kind, bound, ownKey := event.Topic.Kind, s.Keys(), event.Has("RoutingKey")
	switch {
	case !event.Topic.Routes() && len(chosen) > 0:
		return console.Usage.Errorf("--bind: the topic %s is a %s, which has no routing keys", event.Topic.Name, kind)
	case !event.Topic.Routes():
		return nil
	case len(chosen) > 0:
		s.bind = chosen
	case kind == "Wildcard" && (len(bound) == 0 || slices.Contains(bound, "#")):
		s.bind = []string{"#"}
	case !ownKey:
		s.bind = []string{event.Type}
	case len(bound) == 0:
		return console.Usage.Errorf("%q picks its own routing key on the direct topic %s; name the keys to receive with --bind", event.Type, event.Topic.Name)
	}
	s.bind = slices.DeleteFunc(slices.Clone(s.bind), func(key string) bool { return slices.Contains(bound, key) })
	all := slices.Concat(bound, s.bind)
	s.mayMiss = (kind != "Wildcard" || !slices.Contains(all, "#")) && (ownKey || !slices.Contains(all, event.Type))
	return nil
}

// add wires a handler in. option is one of the framework's, without the qualifier.
func (s subscription) add(module *project.Module, event project.Event, option string) error {
	return module.Edit(s.Scope(), func(edit *source.Edit) error {
		c := code{edit.Imports}
		framework := c.pkg("framework")
		options := []string{framework + option}
		if len(s.bind) > 0 {
			keys := quoteAll(s.bind)
			if bind := s.Option("Bind"); bind == nil {
				options = slices.Insert(options, 0, framework+"Bind("+keys+")")
			} else if err := edit.Append(bind, keys, false); err != nil {
				return err
			}
		}
		lines := strings.Join(options, ",\n")
		if s.Call != nil {
			return edit.Append(s.Call, lines, true)
		}
		return edit.Append(module.Call, fmt.Sprintf("%sSubscribe(%s, %q,\n%s,\n)", framework, c.topic(event.Topic), s.Name, lines), true)
	})
}

func quoteAll(texts []string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = strconv.Quote(text)
	}
	return strings.Join(quoted, ", ")
}
