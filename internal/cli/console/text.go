package console

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Line makes text that others wrote safe for a terminal, on one line. What a terminal
// would obey, and bytes that are not UTF-8, become Go escapes.
func Line(text string) string { return escape(text, "") }

// Block is [Line] for text that keeps its line breaks and tabs.
func Block(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || steers(r) && !strings.ContainsRune(keep, r) {
			out.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}

// steers reports whether a character moves the cursor, starts a command or reorders text.
func steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// escapeJSON escapes the characters that steer and that JSON allows in a string.
func escapeJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r > '~' && steers(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
