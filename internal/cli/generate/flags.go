package generate

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/project"
)

// onFlag gives a command --on, which completes the app's event types.
func onFlag(command *cobra.Command, types *[]string) {
	command.Flags().StringSliceVar(types, "on", nil, "the `types` of event to handle, with commas between; TOPIC/TYPE picks one of two topics")
	complete(command, "on", func(p *project.Project, typed string) (choices []string) {
		events, _ := p.Events() // a broken app has nothing to offer
		earlier := typed[:strings.LastIndexByte(typed, ',')+1]
		for _, event := range events {
			if !slices.Contains(strings.Split(earlier, ","), event.Type) {
				choices = append(choices, earlier+event.Type)
			}
		}
		return choices
	})
}

// inFlag gives a command --in, which completes the app's modules.
func inFlag(command *cobra.Command, module *string, otherwise string) {
	command.Flags().StringVar(module, "in", "", "the `module` to add to (default: "+otherwise+")")
	complete(command, "in", func(p *project.Project, _ string) (choices []string) {
		modules, _ := p.Modules() // a broken app has nothing to offer
		for _, module := range modules {
			choices = append(choices, module.Name)
		}
		return choices
	})
}

func complete(command *cobra.Command, flag string, choices func(p *project.Project, typed string) []string) {
	// It fails only for a flag that is not defined.
	_ = command.RegisterFlagCompletionFunc(flag, func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		p, err := open(command)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		all := slices.Compact(slices.Sorted(slices.Values(choices(p, typed))))
		return slices.DeleteFunc(all, func(choice string) bool { return !strings.HasPrefix(choice, typed) }), cobra.ShellCompDirectiveNoFileComp
	})
}

const currentModule = "the one whose folder you are in"

// moduleDir returns the folder of the module that --in names, or else of the [currentModule].
func moduleDir(p *project.Project, name string) (string, error) {
	if name != "" {
		module, err := p.FindModule(name)
		if err != nil {
			return "", err
		}
		return module.Dir, nil
	}
	here, err := workingDir()
	if err != nil {
		return "", err
	}
	modules, err := p.Modules()
	if err != nil {
		return "", err
	}
	for _, module := range slices.Backward(modules) { // the innermost first
		if project.Within(here, module.Dir) {
			return module.Dir, nil
		}
	}
	return "", console.Usage.Errorf("name the module with --in, or run this in its folder")
}
