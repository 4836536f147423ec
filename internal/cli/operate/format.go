package operate

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/secret"
)

// payload is a message's headers and body in JSON. One of the body's forms is set.
type payload struct {
	Headers map[string]string `json:"headers,omitempty"`
	Body    json.RawMessage   `json:"body,omitempty"`
	Text    string            `json:"body_text,omitempty"`
	Bytes   []byte            `json:"body_base64,omitempty"`
}

func newPayload(mask secret.Mask, headers map[string]string, body []byte) payload {
	p := payload{Headers: make(map[string]string, len(headers))}
	for name, value := range headers {
		p.Headers[name] = mask.Field(name, value)
	}
	switch {
	case !utf8.Valid(body):
		p.Bytes = body
	case json.Valid(body):
		p.Body = body
	default:
		p.Text = string(body)
	}
	return p
}

// brief is the start of a text, for a line that has other things to show.
func brief(text string) string {
	const most = 160
	short := fmt.Sprintf("%.*s", most, text)
	if len(short) < len(text) {
		short += "…"
	}
	return short
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02T15:04:05.000Z")
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// row writes one line of cells, which others may have written, with a tab between them.
func row(out io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = console.Line(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(out, strings.Join(texts, "\t"))
}

func newColumns(out io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(out, 0, 0, 2, ' ', 0) }

// tablePage is how many rows are aligned together, and so are in memory.
const tablePage = 200

// table prints a list of any length: a line of JSON or a row for each entry.
type table struct {
	command *cobra.Command
	titles  []any
	columns *tabwriter.Writer
	rows    int
}

func newTable(command *cobra.Command, titles ...any) *table {
	return &table{command: command, titles: titles, columns: newColumns(command.OutOrStdout())}
}

func (t *table) add(value any, cells ...any) error {
	t.rows++
	err := console.Print(t.command, value, func(io.Writer) {
		if t.rows == 1 {
			row(t.columns, t.titles...)
		}
		row(t.columns, cells...)
	})
	if err == nil && t.rows%tablePage == 0 {
		err = t.columns.Flush()
	}
	return err
}

// end prints what is left, or notes that there was nothing. It returns err unless that is nil.
func (t *table) end(err error, nothing string) error {
	if flushed := t.columns.Flush(); err == nil {
		if err = flushed; t.rows == 0 {
			console.Note(t.command, "%s", nothing)
		}
	}
	return err
}

// outcome is the result of a command that changes something.
type outcome struct {
	Action string `json:"action"`
	Queue  string `json:"queue,omitempty"`
	Topic  string `json:"topic,omitempty"`
	To     string `json:"to,omitempty"`
	Count  *int   `json:"count,omitempty"`
}

func (o outcome) print(command *cobra.Command, format string, args ...any) error {
	return console.Print(command, o, func(out io.Writer) { row(out, fmt.Sprintf(format, args...)) })
}
