package compat

import "fmt"

// direction is a way in which bodies flow between the contract and the app.
type direction int

const (
	// promised: the app writes, and consumers of its own contract read.
	promised direction = iota
	replied
	// accepted: the app writes, and another team's app reads.
	accepted
	// stored: the app reads what was written under its own contract.
	stored
	requested
	// upcast is stored, read by the old type that an Upcast takes.
	upcast
	// consumed: the app reads what another team's app writes.
	consumed
)

func (d direction) appWrites() bool { return d <= accepted }

func (d direction) effect() string {
	return [...]string{
		promised:  "existing consumers cannot read new events",
		replied:   "existing callers cannot read the reply",
		accepted:  "the contract's app cannot read what this one sends",
		stored:    "the app cannot read events that are stored or queued",
		requested: "the app cannot read the requests of existing callers",
		upcast:    "the old type that Upcast takes cannot read the stored events",
		consumed:  "the app cannot read what is sent to it",
	}[d]
}

// differs words a change, given what the writer and the reader have.
func (d direction) differs(writer, reader any) string {
	if d.appWrites() {
		return differs(reader, writer)
	}
	return differs(writer, reader)
}

func differs(saved, today any) string {
	return fmt.Sprintf("%v in the contract, %v in the app", saved, today)
}
