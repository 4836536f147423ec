package framework_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/sqlite"
)

func ExampleRun() {
	dir, err := os.MkdirTemp("", "example-")
	orPanic(err)
	defer os.RemoveAll(dir)

	// A service runs until SIGINT or SIGTERM. This one stops after its first event.
	thank := func(app fx.Shutdowner, _ context.Context, paid Paid) error {
		fmt.Println("thank you for", paid.Order)
		return app.Shutdown()
	}
	pay := func(lifecycle fx.Lifecycle, publisher *framework.Publisher) {
		lifecycle.Append(fx.StartHook(func(ctx context.Context) error {
			return publisher.Publish(ctx, orders, Paid{Order: "A-1"})
		}))
	}

	err = framework.Run("shop",
		sqlite.Module(filepath.Join(dir, "shop.db")),
		embedded.Module(),
		framework.Logger(slog.New(slog.DiscardHandler)),
		framework.Subscribe(orders, "thanks", framework.On(thank)),
		fx.Invoke(pay),
	)
	fmt.Println(err)
	// Output:
	// thank you for A-1
	// <nil>
}

func ExampleNew() {
	dir, err := os.MkdirTemp("", "example-")
	orPanic(err)
	defer os.RemoveAll(dir)

	app, err := framework.New("shop", sqlite.Module(filepath.Join(dir, "shop.db")), embedded.Module(),
		framework.Logger(slog.New(slog.DiscardHandler)))
	orPanic(err)
	ctx := context.Background()

	orPanic(app.Start(ctx))
	fmt.Println(app.Ready(ctx))
	orPanic(app.Stop(ctx))
	fmt.Println(app.Ready(ctx))
	// Output:
	// <nil>
	// the app is not running
}

func ExampleHTTP() {
	dir, err := os.MkdirTemp("", "example-")
	orPanic(err)
	defer os.RemoveAll(dir)

	routes := fx.Invoke(func(mux *http.ServeMux, publisher *framework.Publisher) {
		mux.HandleFunc("POST /orders/{id}/pay", func(w http.ResponseWriter, r *http.Request) {
			if err := publisher.Publish(r.Context(), orders, Paid{Order: r.PathValue("id")}); err != nil {
				http.Error(w, "try again later", http.StatusServiceUnavailable)
				return
			}
			w.WriteHeader(http.StatusAccepted)
		})
	})
	app, err := framework.New("shop", sqlite.Module(filepath.Join(dir, "shop.db")), embedded.Module(),
		framework.Logger(slog.New(slog.DiscardHandler)), framework.HTTP("127.0.0.1:0"), routes)
	orPanic(err)
	orPanic(app.Start(context.Background()))
	defer func() { orPanic(app.Stop(context.Background())) }()

	response, err := http.Post("http://"+app.Addr()+"/orders/A-1/pay", "application/json", strings.NewReader("{}"))
	orPanic(err)
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output: 202 Accepted
}
