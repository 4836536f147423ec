package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Permissions are the regular expressions for what a user may do in a vhost.
type Permissions struct{ Configure, Write, Read string }

// NewUser adds a user who has nothing but some permissions in the vhost of vhostURL, and
// returns that URL for the user. The password is [BrokerPassword]. [Broker.Wipe] removes the user.
func (b *Broker) NewUser(ctx context.Context, vhostURL string, may Permissions) (string, error) {
	u, err := url.Parse(vhostURL)
	if err != nil {
		return "", err
	}
	u.User = url.UserPassword("limited-"+strings.ToLower(rand.Text()[:8]), BrokerPassword)
	_, err = b.eval(ctx, fmt.Sprintf(`ok = rabbit_auth_backend_internal:add_user(<<%q>>, <<%q>>, <<%q>>)`,
		u.User.Username(), BrokerPassword, BrokerUser))
	if err != nil {
		return "", fmt.Errorf("add a user on %s: %w", b.node, err)
	}
	return u.String(), b.SetPermissions(ctx, u.String(), may)
}

// SetPermissions replaces the permissions that the user of an AMQP URL has in its vhost.
// They hold for channels that open from then on.
func (b *Broker) SetPermissions(ctx context.Context, userURL string, may Permissions) error {
	uri, err := amqp.ParseURI(userURL)
	if err == nil {
		_, err = b.eval(ctx, fmt.Sprintf(`ok = rabbit_auth_backend_internal:set_permissions(%s, %s, %s, %s, %s, <<%q>>)`,
			erlangBinary(uri.Username), erlangBinary(uri.Vhost),
			erlangBinary(may.Configure), erlangBinary(may.Write), erlangBinary(may.Read), BrokerUser))
	}
	if err != nil {
		return fmt.Errorf("set permissions on %s: %w", b.node, err)
	}
	return nil
}
