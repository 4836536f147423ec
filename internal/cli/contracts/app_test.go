package contracts_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/fx"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/contracts"
	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/sqlite"
)

type (
	line struct {
		SKU   string `json:"sku"`
		Parts []line `json:"parts,omitempty"`
	}
	placed struct {
		Lines []line    `json:"lines"`
		Total int32     `json:"total"`
		On    time.Time `json:"on"`
	}
	retyped struct {
		placed
		Total string `json:"total"`
	}
	raised struct{ retyped }
	odd    struct {
		Ref  *odd            `json:"$ref"`
		Keys map[int8][]byte `json:"a/b~c"`
	}
)

func (placed) EventType() string { return "order.placed" }
func (raised) EventVersion() int { return 2 }
func (odd) EventType() string    { return "odd/{type} ~😀" }

func release(name string) fx.Option {
	switch name {
	case "retyped":
		return framework.Produces(framework.Fanout("orders", retyped{}, odd{}))
	case "raised":
		return framework.Produces(framework.Fanout("orders", raised{}, odd{}, framework.Upcast(func(old placed) (raised, error) {
			return raised{retyped{old, fmt.Sprint(old.Total)}}, nil
		})))
	}
	topic := framework.Fanout("orders", placed{}, odd{})
	return fx.Options(framework.Produces(topic),
		framework.Subscribe(topic, "mail", framework.OnFunc(func(context.Context, placed) error { return nil })))
}

// TestMain lets the test's own executable be the app, which spares building one.
func TestMain(m *testing.M) {
	if file := os.Getenv(catalog.EnvFile); file == "" {
		m.Run()
	} else if err := framework.Run("shop", sqlite.Module(file+".db"), embedded.Module(), release(os.Args[1])); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

// millrace runs a command on a release of the app.
func millrace(t *testing.T, release string, args ...string) (output string, code console.Code) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	var out bytes.Buffer
	root := &cobra.Command{Use: "millrace"}
	root.AddCommand(contracts.Commands()...)
	root.SetOut(&out)
	root.SetErr(&out)
	code = console.Code(console.Execute(t.Context(), root, append(args, "--app", os.Args[0], "--app-arg", release)))
	return out.String(), code
}
