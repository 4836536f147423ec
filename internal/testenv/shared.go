package testenv

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
)

// Shared is one node for all the tests of a package, booted on first use. The
// zero value is ready, and parallel tests may use it:
//
//	var rabbit testenv.Shared
//
//	func TestMain(m *testing.M) {
//		defer rabbit.Close()
//		m.Run()
//	}
type Shared struct {
	once   sync.Once
	broker *Broker
	err    error
}

// Broker returns the node. A test that kills it or raises an alarm disturbs the
// others, and takes its own from [RabbitMQ] instead.
func (s *Shared) Broker(t testing.TB) *Broker {
	t.Helper()
	s.once.Do(func() { s.broker, s.err = StartBroker(context.Background()) })
	mustStart(t, s.err)
	return s.broker
}

// VHost returns the AMQP URL of an empty vhost, which is deleted with the test.
func (s *Shared) VHost(t testing.TB) string {
	t.Helper()
	b := s.Broker(t)
	name, err := b.addVHost(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// Deleting only spares later tests the load of idle queues, so a
		// failure is no reason to fail this one.
		if err := b.DeleteVHost(context.Background(), b.vhostURL(name)); err != nil {
			t.Log(err)
		}
	})
	return b.vhostURL(name)
}

// Close stops the node, if a test used it. Call it after the last test. It
// prints any failure, since no test is left to report one.
func (s *Shared) Close() {
	if s.broker == nil {
		return
	}
	if err := s.broker.Close(); err != nil {
		fmt.Fprintln(os.Stderr, "close the shared RabbitMQ node:", err)
	}
}
