package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/millrace/millrace/internal/cli/console"
)

const managementTimeout = 10 * time.Second

// brokerQueue is a queue as RabbitMQ's management API has it. Its figures lag by some seconds.
type brokerQueue struct {
	Name      string `json:"name"`
	Messages  int64  `json:"messages"`
	Consumers int    `json:"consumers"`
}

// listQueues returns the queues of an AMQP URL's vhost, which AMQP itself cannot list. It logs in
// as that URL does, unless the management URL has a user.
func listQueues(ctx context.Context, management, amqpURL string) (queues []brokerQueue, err error) {
	// The errors of both parsers repeat the text, and so the password.
	broker, errBroker := amqp.ParseURI(strings.TrimSpace(regexp.MustCompile(`(?i)\s*,[\s,]*amqps?://`).Split(amqpURL, 2)[0]))
	address, errAddress := url.Parse(management)
	if errBroker != nil || errAddress != nil || address.Scheme != "http" && address.Scheme != "https" || strings.Contains(address.Path+address.RawQuery+address.Fragment, "@") {
		return nil, console.Usage.Errorf("the management URL is not of the form http://user:password@host:15672")
	}
	user, password := broker.Username, broker.Password
	if address.User != nil {
		user = address.User.Username()
		password, _ = address.User.Password()
	}
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	ctx, cancel := context.WithTimeout(ctx, managementTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet,
		strings.TrimSuffix(address.String(), "/")+"/api/queues/"+url.PathEscape(broker.Vhost)+"?columns=name,messages,consumers", nil)
	if err != nil {
		return nil, err
	}
	request.SetBasicAuth(user, password)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, console.Unavailable.Errorf("the management API: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status + "; its user needs the management tag and access to the vhost")
	} else {
		err = json.NewDecoder(response.Body).Decode(&queues)
	}
	if err != nil {
		return nil, fmt.Errorf("the management API at %s: %w", address.Host, err)
	}
	return queues, nil
}
