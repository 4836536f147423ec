package frameworktest_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/frameworktest"
)

func ExampleGiven() {
	t := &exampleT{} // in a test, its own t
	defer t.end()

	paid := frameworktest.Given[order](t, Placed{Order: "o-1"}).
		When(pay(500)).Then(Paid{Order: "o-1", Cents: 500}).
		When(pay(500)).ThenError(errPaid).
		State()
	fmt.Println(paid.id, paid.paid)
	// Output: o-1 true
}

func ExampleStart() {
	t := &exampleT{} // in a test, its own t
	defer t.end()
	app := frameworktest.Start(t, points, framework.Subscribe(orders, "points", framework.OnTxFunc(addPoints)))

	app.Publish(orders, Paid{Order: "o-1", Cents: 500}, Paid{Order: "o-2", Cents: 250})

	var sum int
	err := app.DB().QueryRowContext(app.Context(), "SELECT sum(cents) FROM points").Scan(&sum)
	fmt.Println(sum, err)
	// Output: 750 <nil>
}

func ExampleApp_Advance() {
	t := &exampleT{} // in a test, its own t
	defer t.end()
	remind := func(publisher *framework.Publisher, ctx context.Context, placed Placed) error {
		return publisher.Schedule(ctx, reminders, placed.Order, framework.Now(ctx).Add(24*time.Hour), Reminded(placed))
	}
	app := frameworktest.Start(t, framework.Subscribe(orders, "remind", framework.On(remind)))

	app.Publish(orders, Placed{Order: "o-1"})
	app.Advance(23 * time.Hour)
	fmt.Println(app.Emitted(reminders))
	app.Advance(time.Hour)
	fmt.Println(app.Emitted(reminders))
	// Output:
	// []
	// [{o-1}]
}

func ExampleApp_Poisoned() {
	t := &exampleT{} // in a test, its own t
	defer t.end()
	charge := func(context.Context, Paid) error { return errors.New("the card is declined") }
	app := frameworktest.Start(t, framework.Subscribe(orders, "bank", framework.OnFunc(charge), framework.Retry(3, time.Minute, time.Hour)))

	app.Publish(orders, Paid{Order: "o-1"})
	fmt.Println(len(app.Failing()), "waits for a retry")
	app.Advance(time.Hour)
	last := app.Poisoned()[0]
	fmt.Println("attempt", last.Attempt, "poisoned it:", last.Err)
	// Output:
	// 1 waits for a retry
	// attempt 3 poisoned it: the card is declined
}

func ExampleRedeliver() {
	t := &exampleT{} // in a test, its own t
	defer t.end()
	charged := 0
	charge := func(_ context.Context, paid Paid) error {
		charged += paid.Cents // a bank that is given no idempotency key
		return nil
	}
	app := frameworktest.Start(t, frameworktest.Redeliver(), framework.Subscribe(orders, "bank", framework.OnFunc(charge)))

	app.Publish(orders, Paid{Order: "o-1", Cents: 500})
	fmt.Println(charged)
	// Output: 1000
}

// exampleT stands for the *testing.T that an example lacks. A failure spoils the output.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                           {}
func (*exampleT) Context() context.Context          { return context.Background() }
func (*exampleT) Output() io.Writer                 { return io.Discard }
func (*exampleT) Error(args ...any)                 { fmt.Println(args...) }
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(fn func())               { t.cleanups = append(t.cleanups, fn) }

func (t *exampleT) TempDir() string {
	dir, err := os.MkdirTemp("", "example-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (t *exampleT) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}
