package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/internal/secret"
)

func formats() template.FuncMap {
	mask := secret.NewMask()
	return template.FuncMap{
		"count": count, "rate": rate, "duration": duration, "plural": plural, "link": link, "cut": cut, "payload": payload,
		"scrub": mask.Text, "field": mask.Field,
		"stamp": func(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") },
	}
}

// count writes 1234567 as 1,234,567.
func count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(int64(n)) + " " + noun
}

func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return strconv.FormatFloat(max(perSecond, 0.1), 'f', 1, 64) + "/s"
	}
	return count(int64(perSecond+0.5)) + "/s"
}

func duration(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "min"}, {time.Second, "s"}, {time.Millisecond, "ms"}} {
		if d >= 10*unit.size {
			return fmt.Sprintf("%d %s", d/unit.size, unit.name)
		} else if d >= unit.size {
			return fmt.Sprintf("%.1f %s", float64(d)/float64(unit.size), unit.name)
		}
	}
	return fmt.Sprintf("%d µs", d.Microseconds())
}

// link returns a path with pairs of names and values as its query. Empty values are left out.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// cut shortens a text to n characters.
func cut(text string, n int) string {
	if utf8.RuneCountInString(text) <= n {
		return text
	}
	return fmt.Sprintf("%.*s…", n-1, text)
}

// maxShown is the most bytes of a body that a list shows.
const maxShown = 16 << 10

// payload returns a body as text: JSON indented, and bytes that are no text quoted.
func payload(body []byte) string {
	if len(body) > maxShown {
		return strings.ToValidUTF8(string(body[:maxShown]), "?") + fmt.Sprintf("\n… and %s more bytes", count(int64(len(body)-maxShown)))
	}
	if !utf8.Valid(body) {
		return strconv.Quote(string(body))
	}
	// Deep nesting would make the indented form far longer than the body.
	var indented bytes.Buffer
	if bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) < 500 && json.Indent(&indented, body, "", "  ") == nil {
		return indented.String()
	}
	return string(body)
}
