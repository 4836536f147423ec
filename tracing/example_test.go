package tracing_test

import (
	"log"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/connect"
	"github.com/millrace/millrace/tracing"
)

func ExampleModule() {
	err := framework.Run("shop", connect.FromEnv("data/shop.db"), tracing.Module(), framework.HTTP("127.0.0.1:8080"))
	if err != nil {
		log.Fatal(err)
	}
}
