package sqlite_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/sqlite"
)

func ExampleModule() {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	store := sqlite.Module(filepath.Join(dir, "data", "shop.db"))
	var db *framework.DB
	app, err := framework.New("shop", store, embedded.Module(), framework.Logger(slog.New(slog.DiscardHandler)), fx.Populate(&db))
	if err != nil {
		panic(err)
	}
	ctx := context.Background()
	if err := app.Start(ctx); err != nil {
		panic(err)
	}
	var mode string
	err = db.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&mode)
	fmt.Println(mode, err)
	fmt.Println(app.Stop(ctx))
	// Output:
	// wal <nil>
	// <nil>
}
