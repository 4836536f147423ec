package testenv

// WithManagement adds RabbitMQ's management UI and its HTTP API.
func WithManagement() BrokerOption {
	return func(b *Broker) (err error) {
		b.httpPort, err = freePort()
		return err
	}
}

// ManagementURL returns the address of what [WithManagement] adds. [BrokerUser] signs in there.
func (b *Broker) ManagementURL() string { return "http://" + hostPort(b.httpPort) }
