package connect_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/connect"
)

func Example() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	// With a postgres:// and an amqp:// URL, the same program uses servers.
	database, broker := filepath.Join(dir, "shop.db"), ""
	app, err := framework.New("shop", connect.Store(database), connect.Transport(broker),
		framework.Logger(slog.New(slog.DiscardHandler)))
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	fmt.Println(connect.IsPostgres(database))
	fmt.Println(app.Start(ctx), app.Ready(ctx), app.Stop(ctx))
	// Output:
	// false
	// <nil> <nil> <nil>
}
