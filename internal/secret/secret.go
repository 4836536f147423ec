// Package secret owns the hiding of passwords and tokens in text that is shown to people.
package secret

import "regexp"

const (
	names  = `passw(?:or)?d|pwd|secret|token|authorization|cookie|api.?key`
	hidden = "•••"
)

// Mask hides secrets in texts that other programs wrote.
type Mask struct{ inURL, name, named *regexp.Regexp }

// NewMask returns a Mask, which is safe for concurrent use.
func NewMask() Mask {
	return Mask{
		inURL: regexp.MustCompile(`(://[^/\s:@]*:)\S*@`),
		name:  regexp.MustCompile(`(?i)` + names),
		named: regexp.MustCompile(`(?i)((?:` + names + `)["\\]*\s*[=:]\s*)(?:bearer |basic )?('[^']*'|\\?"[^"]*"|[^\s&;]+)`),
	}
}

// URLs hides the passwords of URLs.
func (m Mask) URLs(text string) string { return m.inURL.ReplaceAllString(text, "$1"+hidden+"@") }

// Text also hides each value whose name suggests a secret.
func (m Mask) Text(text string) string { return m.named.ReplaceAllString(m.URLs(text), "$1"+hidden) }

// Field is [Mask.Text] for the value of a header or an attribute.
func (m Mask) Field(name, value string) string {
	if m.name.MatchString(name) {
		return hidden
	}
	return m.Text(value)
}
