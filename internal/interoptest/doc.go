// Package interoptest tests Millrace beside other clients' real libraries on a real
// broker: amqplib for Node.js, RabbitMQ's Java client, amqp091-go and watermill-amqp.
// It has only tests, which are also the source of the code in docs/interop.md.
package interoptest
