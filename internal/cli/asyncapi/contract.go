// Package asyncapi owns AsyncAPI documents: it writes one from an app's catalog, and reads
// those of versions 2 and 3 into a [Contract].
package asyncapi

import (
	"cmp"

	"github.com/millrace/millrace/framework/driver"
)

// Contract is what a document says, from the side of the app that it describes.
type Contract struct {
	Title      string
	Channels   []Channel
	Procedures []Procedure
}

// Channel is a way into a topic. Several may share one exchange, by routing key.
type Channel struct {
	Topic driver.Topic
	// Keys are routing keys or patterns. With none, a routed topic's are not known.
	Keys []string
	// Sent and Received tell what the document's app does with the channel.
	Sent, Received bool
	Messages       []Message
	// Notes tell what had to be assumed.
	Notes []string
	// Err is why the channel cannot be used. It spoils no other channel.
	Err error
}

// Place names the exchange or queue, by which two documents know the same topic.
func (c Channel) Place() string {
	if c.Topic.Kind == driver.WorkQueue {
		return "queue " + cmp.Or(c.Topic.Queue.Name, c.Topic.Name)
	}
	return "exchange " + cmp.Or(c.Topic.Exchange.Name, c.Topic.Name)
}

// Message is a type of event.
type Message struct {
	Type string
	// Typed is set if the document says that Type travels with the message. Otherwise
	// Type is only its name.
	Typed       bool
	Doc         string
	ContentType string
	// Received is set if an operation receives this message, and not only its channel.
	Received bool
	// Payload is nil unless the content type is JSON.
	Payload Shape
	Version int
	// Earlier has the payloads of the versions before, from 1 on, if the document has them.
	Earlier []Shape
	Notes   []string
	// Err is why the message cannot be used. It spoils no other message.
	Err error
}

// Procedure is a request and its reply, as a Millrace app exports them.
type Procedure struct {
	Name           string
	Request, Reply Message
}
