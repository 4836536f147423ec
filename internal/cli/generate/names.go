package generate

import (
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"

	"github.com/stoewer/go-strcase"
	"golang.org/x/mod/module"

	"github.com/millrace/millrace/internal/cli/console"
)

// maxName is the framework's limit on the name of a module's migrations, the tightest that it has.
const maxName = 40

var (
	nameSyntax = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*$`)
	wordSyntax = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// words is a name in lower case, from which each of its spellings comes.
type words []string

// split drops whatever is no ASCII letter or digit.
func split(text string) words { return wordSyntax.FindAllString(strcase.SnakeCase(text), -1) }

// parseName checks a name that the user has given to what.
func parseName(what, text string) (words, error) {
	if !nameSyntax.MatchString(text) {
		return nil, console.Usage.Errorf("%q cannot name %s: begin with a letter, and use a-z, A-Z, digits, and single dashes or underscores between them", text, what)
	}
	name := split(text)
	if len(name.snake()) > maxName {
		return nil, console.Usage.Errorf("%q cannot name %s: it has over %d characters", text, what, maxName)
	}
	return name, nil
}

func (w words) kebab() string { return strings.Join(w, "-") }
func (w words) snake() string { return strings.Join(w, "_") }
func (w words) flat() string  { return strings.Join(w, "") }

// exported writes initialisms as Go's linters want them: OrderID.
func (w words) exported() string {
	initialisms := strings.Fields(`acl api ascii cpu css dns eof guid html http https id ip json lhs qps ram rhs rpc
		sku sla smtp sql ssh tcp tls ttl udp ui uid uri url utf8 uuid vm xml xmpp xsrf xss`)
	var out strings.Builder
	for _, word := range w {
		switch {
		case slices.Contains(initialisms, word):
			out.WriteString(strings.ToUpper(word))
		case word == "ids":
			out.WriteString("IDs")
		default:
			out.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return out.String()
}

func (w words) unexported() string { return w[0] + w[1:].exported() }

// checkPackageName returns why a module's package cannot have a name, or nil.
func checkPackageName(name string) error {
	var reason string
	switch {
	case token.IsKeyword(name):
		reason = "it is a Go keyword"
	case types.Universe.Lookup(name) != nil:
		reason = "Go has predeclared it"
	case slices.Contains([]string{"main", "init", "internal", "vendor", "testdata", "documentation"}, name):
		reason = "it has a special meaning to the go command"
	case name == "data":
		reason = "that folder is for the app's database, and git ignores it"
	case module.CheckImportPath(name) != nil:
		reason = "Windows reserves it, so Go allows it in no import path"
	default:
		return nil
	}
	return console.Usage.Errorf("%q cannot name a module: %s; try a longer name, such as %s-service", name, reason, name)
}
