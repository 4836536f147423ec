package asyncapi

import (
	"cmp"
	"mime"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Read reads a file, and those that it refers to by a relative path.
func Read(file string) (*Contract, error) {
	root, err := load(filepath.Clean(file))
	if err != nil {
		return nil, err
	}
	return read(root)
}

// document is a reader that knows the root.
type document struct {
	*reader
	root *node
	v2   bool
}

// operation is what one says about its channel.
type operation struct {
	layers   layers
	sends    bool
	messages []*node
}

func read(root *node) (*Contract, error) {
	d := document{reader: &reader{files: map[string]*node{root.file: root}, forms: map[string]*Form{}}, root: root}
	version := root.get("asyncapi")
	if version == nil {
		return nil, root.errorf(`this is no AsyncAPI document: it has no "asyncapi" key at the top`)
	}
	major, _, _ := strings.Cut(version.text, ".")
	if d.v2 = major == "2"; !d.v2 && major != "3" {
		return nil, version.errorf("AsyncAPI %q is not supported; versions 2 and 3 are", version.text)
	}
	contract := &Contract{Title: d.text(d.at(root, "info", "title"))}
	operations, procedural := d.operations(contract)
	for key, n := range d.entries(root, "channels") {
		var c Channel
		skip := false
		c.Notes, c.Err = d.apart(func() {
			c.Topic.Name = key
			if n = d.deref(n); n == nil || procedural[n] {
				skip = procedural[n]
			} else if d.v2 {
				d.channel2(&c, key, n)
			} else {
				d.channel3(&c, key, n, operations[n])
			}
		})
		if !skip {
			contract.Channels = append(contract.Channels, c)
		}
	}
	return contract, d.err
}

// operations returns those of version 3 by channel, and adds the procedures to the contract.
func (d document) operations(contract *Contract) (byChannel map[*node][]operation, procedural map[*node]bool) {
	byChannel, procedural = map[*node][]operation{}, map[*node]bool{}
	for key, n := range d.entries(d.root, "operations") {
		channel, action := d.at(n, "channel"), d.text(d.at(n, "action"))
		if channel == nil || channel.tag != tagMap || action != "send" && action != "receive" {
			d.fail(n, "operation %q needs a $ref to its channel, and the action send or receive", key)
			continue
		}
		op := operation{layers: d.layers(n), sends: action == "send", messages: d.list(n, "messages")}
		if name, replies := d.text(d.at(n, keyProcedure)), d.list(d.at(n, "reply"), "messages"); name != "" && len(op.messages) == 1 && len(replies) == 1 {
			contract.Procedures = append(contract.Procedures, Procedure{name, d.message(name, op.messages[0]), d.message(name, replies[0])})
			procedural[channel], procedural[d.at(n, "reply", "channel")] = true, true
		}
		byChannel[channel] = append(byChannel[channel], op)
	}
	return byChannel, procedural
}

func (d document) channel3(c *Channel, key string, n *node, operations []operation) {
	var known []*node
	add := func(name string, message *node) {
		m := d.message(name, message)
		known = append(known, d.target(message))
		m.Received = slices.ContainsFunc(operations, func(op operation) bool {
			return !op.sends && (op.messages == nil || slices.ContainsFunc(op.messages, func(listed *node) bool { return d.target(listed) == d.target(message) }))
		})
		c.Messages = append(c.Messages, m)
	}
	for name, message := range d.entries(n, "messages") {
		add(name, message)
	}
	// Files that were moved from version 2 often list a message only in its operation.
	for _, op := range operations {
		for _, listed := range op.messages {
			name := key
			if ref := listed.get("$ref"); ref != nil {
				name = path.Base(ref.text)
			}
			if !slices.Contains(known, d.target(listed)) {
				add(name, listed)
			}
		}
	}
	d.route(c, key, d.text(d.at(n, "address")), n, operations)
}

// target is deref for telling messages apart. A broken reference is left to its message to report.
func (d document) target(ref *node) (n *node) {
	_, _ = d.apart(func() { n = d.deref(ref) })
	return n
}

// channel2 reads version 2, whose operations are named from the other side: others may
// subscribe to what the app sends.
func (d document) channel2(c *Channel, address string, n *node) {
	var operations []operation
	for _, verb := range []string{"subscribe", "publish"} {
		op := d.at(n, verb)
		if op == nil {
			continue
		}
		operations = append(operations, operation{layers: d.layers(op), sends: verb == "subscribe"})
		messages := d.list(d.at(op, "message"), "oneOf")
		if messages == nil && op.get("message") != nil {
			messages = []*node{op.get("message")}
		}
		for _, message := range messages {
			m := d.message(address, message)
			m.Received = verb == "publish"
			// Both operations often list the same message.
			if i := slices.IndexFunc(c.Messages, func(o Message) bool { return o.Type == m.Type && o.Payload.Key() == m.Payload.Key() }); i >= 0 {
				c.Messages[i] = m
			} else {
				c.Messages = append(c.Messages, m)
			}
		}
	}
	d.route(c, address, address, n, operations)
}

// layers are an object and its traits, the strongest first.
type layers []*node

// layers follows the specification: a later trait beats an earlier one, and the object
// beats its traits in version 3 but yields to them in version 2.
func (d document) layers(n *node) layers {
	traits := slices.Clone(d.list(n, "traits"))
	slices.Reverse(traits)
	if d.v2 {
		return append(traits, n)
	}
	return append(layers{n}, traits...)
}

func (d document) merged(from layers, keys ...string) *node {
	for _, layer := range from {
		if n := d.at(layer, keys...); n != nil {
			return n
		}
	}
	return nil
}

func (d document) message(key string, ref *node) (m Message) {
	m.Notes, m.Err = d.apart(func() {
		m.Type = key
		n := d.deref(ref)
		if n == nil {
			return
		}
		all := d.layers(n)
		field := func(keys ...string) string { return d.text(d.merged(all, keys...)) }
		if d.v2 {
			key = cmp.Or(field("messageId"), n.name, key)
		}
		wire := field("bindings", "amqp", "messageType")
		m.Type, m.Typed = cmp.Or(wire, field("name"), key), wire != ""
		m.Doc = cmp.Or(field("description"), field("summary"), field("title"))
		m.ContentType = cmp.Or(field("contentType"), d.text(d.root.get("defaultContentType")), jsonType)
		if m.Version = int(d.number(n.get(keyVersion), 1)); m.Version < 1 || m.Version > maxVersion {
			d.fail(n, "%s must be from 1 to %d", keyVersion, maxVersion)
		}
		if encoding := field("bindings", "amqp", "contentEncoding"); slices.Contains([]string{"gzip", "deflate", "br", "zstd"}, encoding) {
			d.note(n, "the body is compressed with %s, which a middleware has to undo", encoding)
		}
		if !isJSONType(m.ContentType) {
			return
		}
		m.Payload = d.payload(n.get("payload"), d.merged(all, "schemaFormat"))
		for _, earlier := range d.list(n, keyEarlier) {
			m.Earlier = append(m.Earlier, d.shape(earlier))
		}
	})
	return m
}

const maxVersion = 1000

func isJSONType(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType) // one that does not parse is not JSON
	return strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

func (d document) payload(schema, format *node) Shape {
	if wrapper := d.deref(schema); wrapper.get("schemaFormat") != nil || wrapper.get("schema") != nil {
		schema, format = wrapper.get("schema"), wrapper.get("schemaFormat")
	}
	known := func(prefix string) bool { return strings.HasPrefix(d.text(format), prefix) }
	if format != nil && !slices.ContainsFunc([]string{"application/vnd.aai.asyncapi", "application/schema+", "application/vnd.oai.openapi"}, known) {
		d.fail(format, "the schema format %q is not supported; only JSON Schema is", format.text)
	}
	if schema == nil {
		return d.shape()
	}
	return d.shape(schema)
}
