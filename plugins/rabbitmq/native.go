package rabbitmq

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/framework/driver"
	"github.com/millrace/millrace/internal/envelope"
)

// native is the stored form of what another client put in a message beyond string
// headers. Stores keep it, so fields are only ever added. Properties are bytes,
// because they need not be text.
type native struct {
	ContentType     []byte `json:"content_type,omitempty"`
	ContentEncoding []byte `json:"content_encoding,omitempty"`
	CorrelationID   []byte `json:"correlation_id,omitempty"`
	ReplyTo         []byte `json:"reply_to,omitempty"`
	AppID           []byte `json:"app_id,omitempty"`
	Priority        uint8  `json:"priority,omitempty"`
	// These three are set if the message's own fields say something else.
	MessageID []byte `json:"message_id,omitempty"`
	Type      []byte `json:"type,omitempty"`
	Timestamp int64  `json:"timestamp,omitempty"`
	// These are set if the sender left the property out.
	NoID   bool `json:"no_id,omitempty"`
	NoType bool `json:"no_type,omitempty"`
	NoTime bool `json:"no_time,omitempty"`

	Headers map[string]nativeValue `json:"headers,omitempty"`
}

// nativeValue is an AMQP field. Kind is its type's letter in RabbitMQ's protocol.
type nativeValue struct {
	Kind string `json:"kind"`
	// Number holds an integer, a truth value, Unix seconds, or the bits of a float.
	Number int64                  `json:"number,omitempty"`
	Scale  uint8                  `json:"scale,omitempty"`
	Bytes  []byte                 `json:"bytes,omitempty"`
	Items  []nativeValue          `json:"items,omitempty"`
	Fields map[string]nativeValue `json:"fields,omitempty"`
}

// saveNative returns nil for a message that [encode] can make again without help.
func saveNative(d amqp.Delivery, m driver.Message, headers map[string]nativeValue) []byte {
	n := native{Priority: d.Priority, Headers: headers, NoID: d.MessageId == "", NoType: d.Type == "", NoTime: d.Timestamp.IsZero()}
	if d.MessageId != m.ID {
		n.MessageID = []byte(d.MessageId)
	}
	if d.Type != m.Type {
		n.Type = []byte(d.Type)
	}
	if !d.Timestamp.IsZero() && d.Timestamp.Unix() != m.Time.Unix() {
		n.Timestamp = d.Timestamp.Unix()
	}
	if d.ContentType == envelope.ContentTypeOf(m) && len(headers)+len(n.MessageID)+len(n.Type) == 0 && n.Timestamp == 0 &&
		!n.NoID && (!n.NoType || m.Type == "") && !n.NoTime &&
		d.Priority == 0 && cmp.Or(d.ContentEncoding, d.CorrelationId, d.ReplyTo, d.AppId) == "" {
		return nil
	}
	n.ContentType, n.ContentEncoding = []byte(d.ContentType), []byte(d.ContentEncoding)
	n.CorrelationID, n.ReplyTo, n.AppID = []byte(d.CorrelationId), []byte(d.ReplyTo), []byte(d.AppId)
	saved, _ := json.Marshal(n) // these types always encode
	return saved
}

func restoreNative(p *amqp.Publishing, saved []byte) {
	if len(saved) == 0 {
		return
	}
	var n native
	if json.Unmarshal(saved, &n) != nil {
		return
	}
	short := func(property []byte) string { return shortString(string(property)) }
	uncorrected := func(now string, property []byte) string {
		if len(property) > 0 && now != "" && now != render(string(property)) {
			return now
		}
		return short(property)
	}
	p.ContentType, p.ContentEncoding = uncorrected(p.ContentType, n.ContentType), uncorrected(p.ContentEncoding, n.ContentEncoding)
	p.CorrelationId, p.ReplyTo, p.AppId = short(n.CorrelationID), short(n.ReplyTo), short(n.AppID)
	p.MessageId, p.Type = cmp.Or(short(n.MessageID), p.MessageId), cmp.Or(short(n.Type), p.Type)
	p.Priority = n.Priority
	if n.Timestamp != 0 {
		p.Timestamp = time.Unix(n.Timestamp, 0)
	}
	if n.NoID {
		p.MessageId = ""
	}
	if n.NoType {
		p.Type = ""
	}
	if n.NoTime {
		p.Timestamp = time.Time{}
	}
	for name, saved := range n.Headers {
		// A header that has been set or removed since stays that way.
		if text, ok := p.Headers[name].(string); ok && text == render(saved.value()) {
			p.Headers[name] = saved.value()
		}
	}
}

func toNative(value any) nativeValue {
	switch v := value.(type) {
	case bool:
		if v {
			return nativeValue{Kind: "t", Number: 1}
		}
		return nativeValue{Kind: "t"}
	case uint8:
		return nativeValue{Kind: "B", Number: int64(v)}
	case int8:
		return nativeValue{Kind: "b", Number: int64(v)}
	case uint16:
		return nativeValue{Kind: "u", Number: int64(v)}
	case int16:
		return nativeValue{Kind: "s", Number: int64(v)}
	case uint32:
		return nativeValue{Kind: "i", Number: int64(v)}
	case int32:
		return nativeValue{Kind: "I", Number: int64(v)}
	case int64:
		return nativeValue{Kind: "l", Number: v}
	case float32:
		return nativeValue{Kind: "f", Number: int64(math.Float32bits(v))}
	case float64:
		return nativeValue{Kind: "d", Number: int64(math.Float64bits(v))}
	case amqp.Decimal:
		return nativeValue{Kind: "D", Number: int64(v.Value), Scale: v.Scale}
	case time.Time:
		return nativeValue{Kind: "T", Number: v.Unix()}
	case string:
		return nativeValue{Kind: "S", Bytes: []byte(v)}
	case []byte:
		return nativeValue{Kind: "x", Bytes: v}
	case []any:
		n := nativeValue{Kind: "A"}
		for _, item := range v {
			n.Items = append(n.Items, toNative(item))
		}
		return n
	case amqp.Table:
		n := nativeValue{Kind: "F", Fields: map[string]nativeValue{}}
		for name, item := range v {
			n.Fields[name] = toNative(item)
		}
		return n
	default:
		return nativeValue{Kind: "V"}
	}
}

func (n nativeValue) value() any {
	switch n.Kind {
	case "t":
		return n.Number != 0
	case "B":
		return uint8(n.Number)
	case "b":
		return int8(n.Number)
	case "u":
		return uint16(n.Number)
	case "s":
		return int16(n.Number)
	case "i":
		return uint32(n.Number)
	case "I":
		return int32(n.Number)
	case "l":
		return n.Number
	case "f":
		return math.Float32frombits(uint32(n.Number))
	case "d":
		return math.Float64frombits(uint64(n.Number))
	case "D":
		return amqp.Decimal{Scale: n.Scale, Value: int32(n.Number)}
	case "T":
		return time.Unix(n.Number, 0).UTC()
	case "S":
		return string(n.Bytes)
	case "x":
		return append([]byte{}, n.Bytes...)
	case "A":
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.value()
		}
		return items
	case "F":
		table := amqp.Table{}
		for name, item := range n.Fields {
			table[shortString(name)] = item.value()
		}
		return table
	default:
		return nil
	}
}

// isPortable reports whether every store keeps s unchanged.
func isPortable(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// render returns the text that handlers see for a header: bytes as they are if
// they are text and else in base64, and arrays and tables as JSON.
func render(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		if isPortable(v) {
			return v
		}
		return base64.StdEncoding.EncodeToString([]byte(v))
	case []byte:
		return render(string(v))
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	case []any, amqp.Table:
		text, _ := json.Marshal(v) // one that JSON cannot express, such as NaN, reads as empty
		return string(text)
	case amqp.Decimal:
		return fmt.Sprintf("%de-%d", v.Value, v.Scale)
	default:
		return fmt.Sprint(v)
	}
}
