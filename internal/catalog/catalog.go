// Package catalog owns the account that an app gives of itself to the millrace command.
// It passes between two builds as JSON, so fields are only ever added.
package catalog

import (
	"encoding/json"

	"github.com/millrace/millrace/framework/driver"
)

// The variables with which the command runs an app.
const (
	// EnvFile names a file. The app writes its catalog there, in place of starting.
	EnvFile = "MILLRACE_CATALOG"
	// EnvApply, if set as well, makes the app migrate its store and declare its topology first.
	EnvApply = "MILLRACE_APPLY"
	// Outage is what the file has if that failed because the store or the broker is down.
	Outage = "outage"
)

// App is what an app has declared.
type App struct {
	Name          string         `json:"name"`
	Topics        []Topic        `json:"topics"`
	Subscriptions []Subscription `json:"subscriptions"`
	Procedures    []Procedure    `json:"procedures,omitempty"`
}

// Topic is one that the app produces or subscribes to.
type Topic struct {
	driver.Topic
	// Produced is set by an aggregate, by Produces and by Forward.
	Produced bool `json:"produced,omitempty"`
	// Internal marks a topic of the framework's own, such as a process's deadlines.
	Internal    bool    `json:"internal,omitempty"`
	ContentType string  `json:"content_type"`
	Events      []Event `json:"events"`
}

// Event is the current version of a type of event.
type Event struct {
	Type    string `json:"type"`
	Version int    `json:"version"`
	// GoType is the import path of its package, a dot and its name.
	GoType string `json:"go_type"`
	// Schema is the JSON Schema of its body, unless the topic has another codec.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Earlier has the schema of the type that each Upcast takes, from version 1 on.
	Earlier []json.RawMessage `json:"earlier,omitempty"`
}

// Subscription is one of the app's.
type Subscription struct {
	Queue      string `json:"queue"`
	Topic      string `json:"topic"`
	Name       string `json:"name"`
	Ordered    bool   `json:"ordered"`
	Partitions int    `json:"partitions,omitempty"`
	Projection bool   `json:"projection,omitempty"`
	// Layout is nil for the usual queue on the usual fanout.
	Layout *driver.Layout `json:"layout,omitempty"`
	// Types have handlers. With All, so have the others.
	Types []string `json:"types"`
	All   bool     `json:"all,omitempty"`
}

// Procedure is one that the app answers.
type Procedure struct {
	Name    string          `json:"name"`
	Request json.RawMessage `json:"request"`
	Reply   json.RawMessage `json:"reply"`
}
