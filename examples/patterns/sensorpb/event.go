// Package sensorpb has the generated messages of the Protobuf example, and the methods
// that make them events. Generating them needs protoc and protoc-gen-go on PATH.
package sensorpb

//go:generate protoc --go_out=. --go_opt=paths=source_relative reading.proto

// EventType implements framework.Event.
func (*Reading) EventType() string { return "sensor.reading" }

// EventKey keeps the readings of one sensor in order.
func (r *Reading) EventKey() string { return r.GetSensor() }
