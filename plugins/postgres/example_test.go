package postgres_test

import (
	"log"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/postgres"
)

func ExampleModule() {
	url := "postgres://shop:password@db.example:5432/shop?sslmode=verify-full"
	store := postgres.Module(url, postgres.Schema("sales"), postgres.PoolSize(20))
	if err := framework.Run("sales", store, embedded.Module()); err != nil {
		log.Fatal(err)
	}
}
