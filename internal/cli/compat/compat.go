// Package compat owns the judging of an app's events against a contract.
package compat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/millrace/millrace/internal/cli/asyncapi"
)

// Severity says what a finding means for the app's release.
type Severity string

// The severities.
const (
	Breaking Severity = "breaking"
	// Warning needs a person's judgement: types alone cannot decide it.
	Warning Severity = "warning"
)

// Finding is one difference that matters.
type Finding struct {
	Severity Severity `json:"severity"`
	Topic    string   `json:"topic,omitempty"`
	Event    string   `json:"event,omitempty"`
	// Field is a path, as in items[].sku. The values of a map are *.
	Field  string `json:"field,omitempty"`
	Change string `json:"change"`
	Effect string `json:"effect"`
}

// Report is the result of a comparison.
type Report struct {
	// Own is set if the contract describes the app itself, and not another team's.
	Own      bool      `json:"own"`
	Compared int       `json:"compared"`
	Findings []Finding `json:"findings"`
}

// Count returns the number of findings of a severity.
func (r *Report) Count(severity Severity) (n int) {
	for _, f := range r.Findings {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// add reports a change once, though it may show in both directions.
func (r *Report) add(f Finding) {
	if !slices.ContainsFunc(r.Findings, func(o Finding) bool { o.Effect = f.Effect; return o == f }) {
		r.Findings = append(r.Findings, f)
	}
}

// Compare judges today's app by a saved contract. It fails if a part of the contract that
// concerns the app cannot be read.
func Compare(saved, today *asyncapi.Contract) (*Report, error) {
	r := &Report{Own: saved.Title == today.Title, Findings: []Finding{}}
	for _, now := range today.Channels {
		channels := slices.DeleteFunc(slices.Clone(saved.Channels), func(c asyncapi.Channel) bool { return !sameTopic(c, now, r.Own) })
		if err := r.topic(channels, now); err != nil {
			return nil, err
		}
	}
	for _, was := range saved.Channels {
		if r.Own && was.Err != nil {
			return nil, was.Err
		} else if was.Err != nil {
			r.add(Finding{Warning, was.Topic.Name, "", "", was.Err.Error(), "that channel is not compared"})
		}
		if r.Own && was.Sent && !slices.ContainsFunc(today.Channels, func(now asyncapi.Channel) bool { return sameTopic(was, now, true) }) {
			r.add(Finding{Breaking, was.Topic.Name, "", "", "the topic was removed", "its consumers get no more events"})
		}
	}
	if r.Own {
		return r, r.procedures(saved.Procedures, today.Procedures)
	}
	return r, nil
}

func sameTopic(a, b asyncapi.Channel, own bool) bool {
	return a.Place() == b.Place() || own && a.Topic.Name == b.Topic.Name
}

// topic compares one of today's topics with the contract's channels on it.
func (r *Report) topic(channels []asyncapi.Channel, now asyncapi.Channel) error {
	at, known := Finding{Severity: Breaking, Topic: now.Topic.Name}, map[string]bool{}
	for _, was := range channels {
		if was.Err != nil {
			return was.Err
		}
		if before, after := kindOf(was), kindOf(now); before != after && was.Notes == nil && (r.Own || !now.Topic.Exchange.Existing) {
			r.add(at.with(differs(before, after), "the broker refuses it, or routes it elsewhere"))
		}
		if r.Own && was.Sent && !now.Sent {
			r.add(at.with("the app no longer produces the topic", "its consumers get no more events"))
		}
		for _, old := range was.Messages {
			at := at
			// Where no type travels, the only event on each side is the same one.
			if !old.Typed && len(channels) == 1 && len(was.Messages) == 1 && len(now.Messages) == 1 {
				old.Type = now.Messages[0].Type
			}
			at.Event, known[old.Type] = old.Type, true
			i := slices.IndexFunc(now.Messages, func(m asyncapi.Message) bool { return m.Type == old.Type })
			if i < 0 {
				if r.Own && was.Sent {
					r.add(at.with("the event was removed", "consumers wait for it in vain, and stored ones cannot be read"))
				}
			} else if err := r.event(at, old, now.Messages[i], r.directions(was, now, now.Messages[i])); err != nil {
				return err
			}
		}
	}
	for _, m := range now.Messages {
		if at.Event = m.Type; !r.Own && m.Received && !now.Sent && !known[m.Type] && slices.ContainsFunc(channels, sends) {
			r.add(at.with("the event is not in the contract", "its handler never runs"))
		}
	}
	return nil
}

// sends takes a channel with no operations to be sent, as in a catalogue of events.
func sends(c asyncapi.Channel) bool { return c.Sent || !c.Received }

func kindOf(c asyncapi.Channel) string {
	return fmt.Sprintf("the %s (%s)", c.Place(), cmp.Or(c.Topic.Kind, "fanout"))
}

func (r *Report) directions(was, now asyncapi.Channel, m asyncapi.Message) (all []direction) {
	switch {
	case r.Own && was.Sent:
		return []direction{promised, stored}
	case r.Own && m.Received:
		return []direction{stored}
	case r.Own:
		return nil
	}
	if now.Sent && (was.Received || !was.Sent) {
		all = append(all, accepted)
	}
	if m.Received && (sends(was) || !now.Sent) {
		all = append(all, consumed)
	}
	return all
}

func (r *Report) event(at Finding, was, now asyncapi.Message, directions []direction) error {
	if len(directions) == 0 {
		return nil
	}
	if err := cmp.Or(was.Err, now.Err); err != nil {
		return err
	}
	r.Compared++
	warning, versions := at, differs(fmt.Sprint("version ", was.Version), fmt.Sprint("version ", now.Version))
	warning.Severity = Warning
	for _, note := range was.Notes {
		r.add(warning.with(note, "that part is not compared"))
	}
	switch {
	case was.Payload == nil && was.ContentType == now.ContentType:
		r.add(warning.with("its content type is "+was.ContentType, "only JSON is compared"))
		return nil
	case was.Payload == nil || now.Payload == nil:
		r.add(at.with(differs(was.ContentType, now.ContentType), "the body cannot be decoded"))
		return nil
	}
	for _, d := range directions {
		switch {
		case was.Version == now.Version:
			r.payload(at, was.Payload, now.Payload, d)
		case was.Version > now.Version && d == accepted:
			if now.Version <= len(was.Earlier) {
				r.payload(at, was.Earlier[now.Version-1], now.Payload, d)
			}
		case was.Version > now.Version:
			r.add(at.with(versions, "the app cannot read the newer version"))
		case d == promised:
			r.add(warning.with(versions, "deploy the consumers first: older builds cannot read the new version"))
		case d == accepted:
			r.add(at.with(versions, d.effect()))
		case was.Version <= len(now.Earlier):
			// The old type that an Upcast takes has to go on reading all that was written.
			if d == stored {
				d = upcast
			}
			r.payload(at, was.Payload, now.Earlier[was.Version-1], d)
		}
	}
	// Events of every earlier version are still in the log.
	for i := range min(len(was.Earlier), len(now.Earlier)) {
		if slices.Contains(directions, stored) {
			r.payload(at, was.Earlier[i], now.Earlier[i], upcast)
		}
	}
	return nil
}

func (r *Report) procedures(saved, today []asyncapi.Procedure) error {
	for _, was := range saved {
		at := Finding{Severity: Breaking, Event: was.Name}
		i := slices.IndexFunc(today, func(p asyncapi.Procedure) bool { return p.Name == was.Name })
		if i < 0 {
			r.add(at.with("the procedure was removed", "its callers get no answer"))
			continue
		}
		request, reply := at, at
		request.Event, reply.Event = was.Name+" request", was.Name+" reply"
		if err := cmp.Or(r.event(request, was.Request, today[i].Request, []direction{requested}), r.event(reply, was.Reply, today[i].Reply, []direction{replied})); err != nil {
			return err
		}
	}
	return nil
}

func (f Finding) with(change, effect string) Finding {
	f.Change, f.Effect = change, effect
	return f
}
