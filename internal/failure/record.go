package failure

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/clock"
)

// The headers that a failed message carries. They are stored, so they never change.
const (
	HeaderAttempts = "millrace-attempts"
	HeaderExcuses  = "millrace-excuses"
	HeaderCause    = "millrace-cause"
	HeaderFailedAt = "millrace-failed-at"
	HeaderTraceID  = "millrace-trace-id"
	HeaderRedriven = "millrace-redriven"
	HeaderPoisoned = "millrace-poisoned-from"
)

// MaxCause is the most bytes of an error's text that are kept.
const MaxCause = 2048

// Record is the account of a message's last failure.
type Record struct {
	Attempts int
	// Excuses counts the failures since the last attempt that were put down to an
	// outage although other messages got through.
	Excuses int
	Cause   string
	At      time.Time
	TraceID string
	// PoisonedFrom is the queue that gave up on the message, or empty.
	PoisonedFrom string
	// Redriven means that the message has been given its attempts anew.
	Redriven bool
}

// RecordOf reads the record on m. What is missing or malformed reads as zero.
func RecordOf(m driver.Message) Record {
	r := Record{Cause: m.Headers[HeaderCause], TraceID: m.Headers[HeaderTraceID], PoisonedFrom: m.Headers[HeaderPoisoned]}
	r.Redriven = m.Headers[HeaderRedriven] != ""
	if text, failed := m.Headers[HeaderFailedAt]; failed {
		r.At, _ = time.Parse(time.RFC3339Nano, text)
		r.Attempts, r.Excuses = count(m.Headers[HeaderAttempts]), count(m.Headers[HeaderExcuses])
	}
	return r
}

func count(text string) int {
	if n, err := strconv.ParseUint(text, 10, 30); err == nil {
		return int(n)
	}
	return 0
}

// On returns a copy of m that carries r. The zero record leaves no header.
func (r Record) On(m driver.Message) driver.Message {
	headers := map[string]string{
		HeaderAttempts: "", HeaderExcuses: "", HeaderRedriven: "", HeaderFailedAt: "",
		HeaderCause: r.Cause, HeaderTraceID: r.TraceID, HeaderPoisoned: r.PoisonedFrom,
	}
	if r.Redriven {
		headers[HeaderRedriven] = "true"
	}
	if r.Excuses > 0 {
		headers[HeaderExcuses] = strconv.Itoa(r.Excuses)
	}
	if r.Attempts > 0 || !r.At.IsZero() {
		headers[HeaderAttempts] = strconv.Itoa(r.Attempts)
		headers[HeaderFailedAt] = r.At.UTC().Format(time.RFC3339Nano)
	}
	return m.WithHeaders(headers)
}

// Redrive returns m as the head of its line, due now and with all its attempts anew.
func Redrive(ctx context.Context, m driver.Message) driver.Head {
	return driver.Head{Message: Record{Redriven: true}.On(m), State: driver.Scheduled, Due: clock.From(ctx).Now()}
}

// Cause returns the text of err as valid UTF-8, without NULs and of at most [MaxCause] bytes.
func Cause(err error) string {
	const mark = "… (trimmed)"
	text := err.Error()
	long := len(text) > MaxCause
	if long {
		text = text[:MaxCause-len(mark)]
	}
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "?"), "\x00", "?")
	if long {
		text += mark
	}
	return text
}
