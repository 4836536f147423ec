package rabbitmq_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"os"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/rabbitmq"
	"github.com/millrace/millrace/plugins/sqlite"
)

func ExampleModule() {
	err := framework.Run("shop", sqlite.Module("data/shop.db"), rabbitmq.Module(os.Getenv("AMQP_URL")))
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleTLS() {
	certificate, err := tls.LoadX509KeyPair("client.pem", "client.key")
	if err != nil {
		log.Fatal(err)
	}
	url := "amqps://shop:password@rabbit.example/shop"
	transport := rabbitmq.Module(url, rabbitmq.TLS(&tls.Config{Certificates: []tls.Certificate{certificate}}))
	if err := framework.Run("shop", transport); err != nil {
		log.Fatal(err)
	}
}

func ExampleNewConfig() {
	config := rabbitmq.NewConfig("amqp://rabbit.example", "audit")
	fmt.Println(config.Queue.GenerateName("orders"), config.Queue.Arguments["x-queue-type"])
	// Output: orders.audit quorum
}

func ExampleNewSubscriber() {
	url := os.Getenv("AMQP_URL")
	config := rabbitmq.NewConfig(url, "audit") // topic T is read from the queue T.audit
	publisher, err := rabbitmq.NewPublisher(config, nil)
	if err != nil {
		panic(err)
	}
	defer publisher.Close()
	subscriber, err := rabbitmq.NewSubscriber(config, nil)
	if err != nil {
		panic(err)
	}
	defer subscriber.Close()

	messages, err := subscriber.Subscribe(context.Background(), "orders")
	if err != nil {
		panic(err)
	}
	if err := publisher.Publish("orders", message.NewMessage(watermill.NewUUID(), []byte("{}"))); err != nil {
		panic(err)
	}
	(<-messages).Ack()
}
