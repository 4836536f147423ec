package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// The account that every broker has. The password is distinctive, so that a
// test can assert that it shows in no log or error.
const (
	BrokerUser     = "millrace"
	BrokerPassword = "never-log-7Kq2xW"
)

// Broker is one RabbitMQ node. It has no plugins unless an option adds one.
type Broker struct {
	site     *site
	node     string
	dir      string
	amqpPort int
	distPort int
	tlsPort  int
	httpPort int
	certs    *Certificates
	server   *Process
	version  atomic.Value
}

// BrokerOption changes how a node is set up.
type BrokerOption func(*Broker) error

// StartBroker boots a node and returns once it accepts connections. ctx bounds
// only the boot; the node runs until [Broker.Close].
//
// The program is the one that MILLRACE_RABBITMQ_SERVER names, or else
// rabbitmq-server from PATH.
func StartBroker(ctx context.Context, opts ...BrokerOption) (*Broker, error) {
	s, err := startSite(ctx, 1, opts)
	if err != nil {
		return nil, err
	}
	return s.nodes[0], nil
}

// RabbitMQ boots a node for this test alone. A boot takes seconds, so a test
// that leaves the node itself in peace uses [Shared] instead.
func RabbitMQ(t testing.TB, opts ...BrokerOption) *Broker {
	t.Helper()
	b, err := StartBroker(t.Context(), opts...)
	mustStart(t, err)
	closeWith(t, b.Close)
	return b
}

func newBroker(s *site, name string, opts []BrokerOption) (*Broker, error) {
	b := &Broker{site: s, node: name + "@localhost", dir: filepath.Join(s.dir, name)}
	err := os.Mkdir(b.dir, 0o700)
	if err != nil {
		return nil, err
	}
	if b.amqpPort, err = freePort(); err != nil {
		return nil, err
	}
	if b.distPort, err = freePort(); err != nil {
		return nil, err
	}
	for _, opt := range opts {
		if err := opt(b); err != nil {
			return nil, err
		}
	}
	b.server = b.serverProcess()
	return b, nil
}

// URL returns the AMQP URL of the default vhost, with the user and password.
func (b *Broker) URL() string { return b.vhostURL("/") }

// Addr returns the host:port of the AMQP listener.
func (b *Broker) Addr() string { return hostPort(b.amqpPort) }

// Node returns the Erlang node name, as rabbitmqctl prints it.
func (b *Broker) Node() string { return b.node }

// Version returns RabbitMQ's version, such as "4.2.5".
func (b *Broker) Version() string {
	version, _ := b.version.Load().(string)
	return version
}

// Log returns what the node has logged in all its runs.
func (b *Broker) Log() string { return b.server.Log() }

// Kill ends the node with SIGKILL and waits until it is gone.
func (b *Broker) Kill() error { return b.server.Kill() }

// Start boots a killed node again, with the same ports and data. It returns
// once connections work on every vhost made so far.
func (b *Broker) Start(ctx context.Context) error {
	if err := b.boot(ctx); err != nil {
		return fmt.Errorf("start RabbitMQ node %s: %w", b.node, err)
	}
	return nil
}

func (b *Broker) boot(ctx context.Context) error {
	if err := b.site.open(); err != nil {
		return err
	}
	vhosts := b.site.knownVHosts()
	if err := b.writeConfig(vhosts); err != nil {
		return err
	}
	if err := b.server.Start(); err != nil {
		return err
	}
	for _, vhost := range vhosts {
		if err := b.awaitVHost(ctx, vhost); err != nil {
			return err
		}
	}
	if b.httpPort != 0 {
		if err := b.server.AwaitHTTP(ctx, b.ManagementURL()); err != nil {
			return err
		}
	}
	version, err := b.eval(ctx, `ok = rabbit:await_startup(), rabbit_misc:version()`)
	if err != nil {
		return err
	}
	b.version.Store(strings.Trim(version, `"`))
	return nil
}

// Wipe deletes the data of a killed node. It then comes back with its user and
// vhosts, but with no exchange, queue or message.
func (b *Broker) Wipe() error {
	if b.server.running() {
		return fmt.Errorf("wipe RabbitMQ node %s: it is running; call Kill first", b.node)
	}
	return os.RemoveAll(b.dataDir())
}

// Close kills the node and deletes its files. On a node of a cluster it closes
// the whole cluster. Closing twice is harmless.
func (b *Broker) Close() error { return b.site.close() }
