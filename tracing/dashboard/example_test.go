package dashboard_test

import (
	"log"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/connect"
	"github.com/millrace/millrace/tracing"
	"github.com/millrace/millrace/tracing/dashboard"
)

func ExampleModule() {
	err := framework.Run("shop", connect.FromEnv("data/shop.db"), tracing.Module(), dashboard.Module(dashboard.Config{}))
	if err != nil {
		log.Fatal(err)
	}
}
