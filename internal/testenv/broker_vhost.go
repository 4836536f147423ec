package testenv

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"path"

	amqp "github.com/rabbitmq/amqp091-go"
)

// NewVHost makes an empty vhost and returns its AMQP URL. In a cluster the
// vhost works on every running node by then.
func (b *Broker) NewVHost(ctx context.Context) (string, error) {
	name, err := b.addVHost(ctx)
	if err != nil {
		return "", err
	}
	return b.vhostURL(name), nil
}

func (b *Broker) addVHost(ctx context.Context) (string, error) {
	name := b.site.nextVHost()
	_, err := b.eval(ctx, fmt.Sprintf(`User = <<%q>>, VHost = <<%q>>, All = <<".*">>,
		ok = rabbit_vhost:add(VHost, User),
		ok = rabbit_auth_backend_internal:set_permissions(User, VHost, All, All, All, User)`, BrokerUser, name))
	for _, node := range b.site.nodes {
		if err == nil && node.server.running() {
			err = node.awaitVHost(ctx, name)
		}
	}
	if err != nil {
		return "", fmt.Errorf("add vhost %s on %s: %w", name, b.node, err)
	}
	b.site.rememberVHost(name)
	return name, nil
}

// DeleteVHost deletes the vhost at a URL, with its queues.
func (b *Broker) DeleteVHost(ctx context.Context, vhostURL string) error {
	name := path.Base(vhostURL)
	b.site.forgetVHost(name)
	if _, err := b.eval(ctx, fmt.Sprintf(`ok = rabbit_vhost:delete(<<%q>>, <<%q>>)`, name, BrokerUser)); err != nil {
		return fmt.Errorf("delete vhost %s on %s: %w", name, b.node, err)
	}
	return nil
}

func (b *Broker) vhostURL(name string) string { return brokerURL("amqp", b.Addr(), name) }

func brokerURL(scheme, addr, vhost string) string {
	u := url.URL{Scheme: scheme, User: url.UserPassword(BrokerUser, BrokerPassword), Host: addr, Path: "/"}
	if vhost != "/" {
		u.Path += vhost
	}
	return u.String()
}

func (b *Broker) awaitVHost(ctx context.Context, name string) error {
	return await(ctx, b.server, func(ctx context.Context) error {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", b.Addr())
		if err != nil {
			return err
		}
		defer socket.Close()
		// The AMQP handshake takes no context; closing the socket ends it.
		defer context.AfterFunc(ctx, func() { _ = socket.Close() })()

		conn, err := amqp.DialConfig(b.vhostURL(name), amqp.Config{
			Dial: func(_, _ string) (net.Conn, error) { return socket, nil },
		})
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
