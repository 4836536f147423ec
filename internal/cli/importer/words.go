package importer

import (
	"go/token"
	"strings"
	"unicode"

	"github.com/millrace/millrace/internal/cli/source"
)

const commentWidth = 90

// words turns any text into a part of an identifier, which may be empty.
func (p *Package) words(text string) (joined string) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
		if letters := []rune(word); len(letters) < len(word) {
			joined += string(unicode.ToUpper(letters[0])) + string(letters[1:])
		} else {
			joined += p.spell(word)
		}
	}
	return joined
}

// name turns any text into an exported identifier, or returns otherwise if it has no words.
func (p *Package) name(text, otherwise string) string {
	switch name := p.words(text); {
	case name == "":
		return otherwise
	case !token.IsExported(name):
		return "X" + name
	default:
		return name
	}
}

// declare takes a name at the top of the package.
func (p *Package) declare(wish string) string {
	name := source.Free(func(name string) bool { return p.taken[name] }, wish)
	p.taken[name] = true
	return name
}

// comment is one paragraph. Only a word of letters starts a line, so that no text of the
// document becomes a directive.
func comment(lead, doc string) string {
	text, width := "//", 0
	for word := range strings.FieldsFuncSeq(lead+" "+doc, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		if width > 0 && width+len(word) > commentWidth && word != "nolint" && !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) }) {
			text, width = text+"\n//", 0
		}
		text, width = text+" "+word, width+1+len(word)
	}
	return text + "\n"
}
