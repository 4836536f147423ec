package interoptest

import (
	"bufio"
	"context"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/testenv"
)

type (
	Email struct {
		To string `json:"to"`
	}
	Thumbnail struct {
		Image string `json:"image"`
	}
	Placed struct {
		Order string `json:"order"`
		Cents int64  `json:"cents"`
	}
	Article struct {
		SKU string `json:"sku"`
	}
	Price struct {
		Cents int `json:"cents"`
	}
)

func (Email) EventType() string     { return "email.send" }
func (Thumbnail) EventType() string { return "thumbnail.make" }
func (Placed) EventType() string    { return "order.placed" }
func (p Placed) EventKey() string   { return p.Order }

var (
	emails = framework.WorkQueue("emails", Email{}).WithQueue(framework.Queue{Classic: true})
	logs   = framework.Fanout("logs").WithExchange(framework.Exchange{Transient: true})

	thumbnails = framework.WorkQueue("thumbnails", Thumbnail{}).WithQueue(framework.Queue{Classic: true})
	notices    = framework.Fanout("notices").WithExchange(framework.Exchange{Transient: true})
	routed     = framework.Wildcard("orders", Placed{})

	quote  = framework.NewProcedure[Article, Price]("quote")
	square = framework.NewProcedure[int64, int64]("square")
)

// A neighbour is one service, written three times with its library's usual declarations.
// It takes jobs from thumbnails, listens to notices and orders, and answers square. Then
// it prints "ready", sends to emails, logs and payments, and calls quote. It prints a line
// for all that it gets.
func TestNeighbours(t *testing.T) {
	t.Parallel()
	for name, launch := range map[string]func(t *testing.T, url string) <-chan string{
		"amqplib": func(t *testing.T, url string) <-chan string {
			return lines(t, testenv.Node(t, "amqplib@2.4.4", "testdata/neighbour.cjs", url))
		},
		"java": func(t *testing.T, url string) <-chan string {
			return lines(t, testenv.Java(t, "testdata/Neighbour.java", url))
		},
		"amqp091-go": goNeighbour,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, jobs, logged, ordeal := rabbit.VHost(t), newCalls(), newCalls(), newOrdeal()
			app := start(t, url, newStore(t),
				framework.Subscribe(emails, "mailer", framework.DefaultType(Email{}), noting[Email](jobs)),
				framework.Subscribe(logs, "viewer", framework.Broadcast(), framework.Raw(logged.raw)),
				ordeal.subscribe(),
				framework.AnswerFunc(quote, func(_ context.Context, a Article) (Price, error) {
					if a.SKU != "tea" {
						return Price{}, framework.ErrNotFound
					}
					return Price{450}, nil
				}),
				framework.Produces(thumbnails), framework.Produces(notices), framework.Produces(routed),
			)
			witness := dial(t, url)
			originals := witness.read(t, witness.queue(t, "", "payments", ""))
			printed := launch(t, url)
			require.Equal(t, "ready", next(t, printed))

			t.Run("equal jobs without an id are two jobs", func(t *testing.T) {
				first, second := next(t, jobs), next(t, jobs)
				assert.Equal(t, []any{Email{"büro@example.com"}, Email{"büro@example.com"}}, []any{first.value, second.value})
				assert.NotEqual(t, first.ID, second.ID)
			})
			t.Run("text and bytes reach a raw handler", func(t *testing.T) {
				assert.Equal(t, []any{"disk at 80%", "\x00\xff\xfe"}, []any{next(t, logged).value, next(t, logged).value})
			})
			t.Run("it calls Millrace", func(t *testing.T) {
				assert.ElementsMatch(t, []string{`quote tea {"cents":450}`, "quote cocoa not-found"}, []string{next(t, printed), next(t, printed)})
			})
			t.Run("its payment survives failure", func(t *testing.T) {
				first := ordeal.check(t, app, next(t, originals), witness)
				assert.Equal(t, Payment{Account: "Zürich", Cents: 1<<53 + 1}, first.value)
				assert.Equal(t, traceID, first.trace.String())
				assert.Subset(t, first.Headers, map[string]string{"byte": "7", "long": "1099511627776", "flag": "true", "list": `[1,"two"]`, "bytes": "AP8="})
			})
			t.Run("Millrace calls it", func(t *testing.T) {
				reply, err := square.Call(t.Context(), app.Publisher, 12)
				require.NoError(t, err)
				assert.EqualValues(t, 144, reply)
			})
			t.Run("it reads what Millrace sends", func(t *testing.T) {
				ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": traceparent})
				require.NoError(t, app.Publish(ctx, thumbnails, Thumbnail{"café.png"}))
				assert.Equal(t, `job {"image":"café.png"}`, next(t, printed))
				require.NoError(t, app.PublishRaw(ctx, notices, framework.RawMessage{Body: []byte("closing at six")}))
				assert.Equal(t, "notice closing at six", next(t, printed))
				require.NoError(t, app.Publish(ctx, routed, Placed{"A-1", 1<<53 + 1}))
				assert.Equal(t, "order order.placed order.placed application/json 2 true A-1 "+traceID+` {"order":"A-1","cents":9007199254740993}`, next(t, printed))
			})
		})
	}
}

// lines runs a program until the test ends, and returns what it prints.
func lines(t *testing.T, cmd *exec.Cmd) <-chan string {
	cmd.Stderr = t.Output()
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	printed := make(chan string)
	go func() {
		defer close(printed)
		for scanner := bufio.NewScanner(out); scanner.Scan(); {
			printed <- scanner.Text()
		}
	}()
	t.Cleanup(func() {
		for line := range printed {
			t.Errorf("it also printed: %s", line)
		}
		_ = cmd.Wait() // the end of the test's context has killed it
	})
	return printed
}
