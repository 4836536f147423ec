package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/secret"
)

// What the page shows of one poison queue.
const (
	causesShown   = 20
	messagesShown = 10
	behindShown   = 20
)

type poisonData struct {
	Only   string
	Queues []poisonQueue
}

type poisonQueue struct {
	Queue, Error string
	Causes       []*cause
	// Others counts the messages of the causes that are not shown.
	Others int
}

// cause is the messages whose errors differ only in ids, addresses and numbers.
type cause struct {
	ID, Text string
	Count    int
	Messages []framework.Failed
	newest   time.Time
}

// Seen keeps an action on a whole cause from taking messages that fail after the page is shown.
func (c *cause) Seen() string { return c.newest.UTC().Format(time.RFC3339Nano) }

// generaliser returns a function that gives the common form of a cause, and its id.
func generaliser() func(string) (id, text string) {
	particular := regexp.MustCompile(`"[^"\s]*"|[^\s<>]+@[^\s<>:]+|[\w.:-]*\d[\w.-]*`)
	code, scrub := regexp.MustCompile(`^([2-5]\d\d|[245]\.\d{1,3}\.\d{1,3})$`), secret.NewMask().Text
	return func(full string) (string, string) {
		first, _, _ := strings.Cut(full, "\n")
		text := particular.ReplaceAllStringFunc(scrub(first), func(match string) string {
			if code.MatchString(match) {
				return match
			}
			return "…"
		})
		sum := fnv.New64a()
		_, _ = sum.Write([]byte(text))
		return fmt.Sprintf("%016x", sum.Sum64()), cut(text, 300)
	}
}

func (d *Dashboard) poison(r *http.Request, s *state) (page, error) {
	data := poisonData{Only: r.Form.Get("subscription")}
	generalise := generaliser()
	for _, sub := range s.Subscriptions {
		if sub.Poisoned == 0 || data.Only != "" && data.Only != sub.Queue {
			continue
		}
		queue, causes := poisonQueue{Queue: sub.Queue}, map[string]*cause{}
		var last *cause
		var lastText string
		err := sub.source.Operator.EachPoisoned(r.Context(), sub.Queue, framework.Filter{}, func(m framework.Failed) error {
			if last == nil || m.Cause != lastText {
				id, text := generalise(m.Cause)
				if causes[id] == nil && len(causes) < causesShown {
					causes[id] = &cause{ID: id, Text: text}
					queue.Causes = append(queue.Causes, causes[id])
				}
				last, lastText = causes[id], m.Cause
			}
			if last == nil {
				queue.Others++
				return nil
			}
			if m.FailedAt.After(last.newest) {
				last.newest = m.FailedAt
			}
			if last.Count++; last.Count <= messagesShown {
				m.Body, m.Headers = nil, nil
				last.Messages = append(last.Messages, m)
			}
			return nil
		})
		if err != nil {
			queue.Error = err.Error()
		}
		slices.SortStableFunc(queue.Causes, func(a, b *cause) int { return cmp.Compare(b.Count, a.Count) })
		if err != nil || len(queue.Causes) > 0 {
			data.Queues = append(data.Queues, queue)
		}
	}
	// Each view reads the queues whole, so only an empty page watches for more.
	return page{template: "poison", Title: "Poison", Section: "poison", Live: len(data.Queues) == 0, Data: data}, nil
}

type messageData struct {
	framework.Failed
	Queue string
	// Draft is the text in the editor, if the body can be edited. Mistake says why it was refused.
	Draft, Mistake string
	Editable       bool
	Behind         []framework.Failed
	MoreBehind     bool
}

// maxEditable is the largest body that is put in the editor.
const maxEditable = 1 << 20

func (d *Dashboard) poisonedMessage(r *http.Request, s *state) (page, error) {
	sub, err := s.find(r.PathValue("queue"))
	if err != nil {
		return page{}, err
	}
	data := messageData{Queue: sub.Queue}
	data.Failed, err = sub.source.Operator.ShowPoisoned(r.Context(), sub.Queue, r.Form.Get("id"))
	if errors.Is(err, framework.ErrNotFound) {
		err = fmt.Errorf("%w. It may have been redriven or discarded; Events shows where it stands", err)
	}
	if err != nil {
		return page{}, err
	}
	if data.Behind, err = sub.source.Operator.HeldBehind(r.Context(), sub.Queue, cmp.Or(data.Key, data.ID)); err != nil {
		return page{}, err
	}
	data.Behind, data.MoreBehind = data.Behind[:min(len(data.Behind), behindShown)], len(data.Behind) > behindShown
	// A browser would change line ends and NULs.
	data.Editable = len(data.Body) <= maxEditable && utf8.Valid(data.Body) && !strings.ContainsAny(string(data.Body), "\r\x00")
	if data.Draft = string(data.Body); len(data.Body) <= maxShown {
		data.Draft = payload(data.Body)
	}
	return page{template: "message", Title: cmp.Or(data.Type, "Message"), Section: "poison", Data: data}, nil
}
