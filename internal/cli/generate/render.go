package generate

import (
	"embed"
	"go/types"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"text/template"

	"github.com/millrace/millrace/internal/cli/project"
	"github.com/millrace/millrace/internal/cli/source"
)

//go:embed templates
var templates embed.FS

// locals are the names that templates declare within functions, where they would hide an import.
const locals = "app body ctx delivery err event got handled log p repo s state t topic tx version want"

// code spells names for one Go file, and imports what they need.
type code struct{ *source.Imports }

// pkg returns the qualifier of a library, or of "fx", "framework" or "frameworktest".
func (c code) pkg(importPath string) string {
	switch importPath {
	case "fx":
		importPath = project.Fx
	case "framework":
		importPath = project.Framework
	case "frameworktest":
		importPath = project.Framework + "/frameworktest"
	}
	return c.Qualifier(importPath, path.Base(importPath))
}

// qualifier calls another module's events package by the name of that module.
func (c code) qualifier(pkg *types.Package) string {
	owner := path.Dir(pkg.Path())
	if pkg.Name() != "events" || owner == c.Own() {
		return c.Qualifier(pkg.Path(), pkg.Name())
	}
	name := split(path.Base(owner)).flat()
	return c.Qualifier(pkg.Path(), name, name+"events")
}

func (c code) typeName(t types.Type) string {
	return types.TypeString(t, func(pkg *types.Package) string { return strings.TrimSuffix(c.qualifier(pkg), ".") })
}

func (c code) topic(topic *project.Topic) string {
	return c.qualifier(topic.Package.Types) + topic.Variable
}

// event returns the type that a handler of the event takes.
func (c code) event(event project.Event) string {
	if event.Pointer {
		return "*" + c.typeName(event.Go)
	}
	return c.typeName(event.Go)
}

// render runs a template. The user's text enters Go code only through quote, or as [words].
func (c code) render(name string, data any) (string, error) {
	parsed, err := template.New(name).Option("missingkey=error").Funcs(template.FuncMap{
		"pkg": c.pkg, "topic": c.topic, "event": c.event, "sample": c.sampleEvent, "quote": strconv.Quote, "literal": literal,
	}).ParseFS(templates, "templates/"+name+".tmpl", "templates/parts.tmpl")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	if err := parsed.ExecuteTemplate(&text, path.Base(name)+".tmpl", data); err != nil || !strings.HasSuffix(name, ".go") {
		return text.String(), err
	}
	return c.Finish(name, text.String())
}

// literal is [strconv.Quote] for text that reads better raw.
func literal(text string) string {
	if strconv.CanBackquote(text) {
		return "`" + text + "`"
	}
	return strconv.Quote(text)
}

// fields is the data of a template.
type fields map[string]any

// create adds a file to the project from a template.
func create(p *project.Project, file, template string, data any) error {
	text, err := code{p.Imports(filepath.Dir(file), strings.Fields(locals)...)}.render(template, data)
	if err != nil {
		return err
	}
	return p.Create(file, text)
}

// createTested adds stem.go and stem_test.go, from a template and that of its test.
func createTested(p *project.Project, stem, template string, data any) error {
	if err := create(p, stem+".go", template+".go", data); err != nil {
		return err
	}
	return create(p, stem+"_test.go", template+"_test.go", data)
}

// freeName returns a name that a new declaration in a folder can have.
func freeName(p *project.Project, dir string, wishes ...string) string {
	declared := p.Declared(dir, true)
	return source.Free(func(name string) bool { return declared[name] }, wishes...)
}
