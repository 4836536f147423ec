package frameworktest_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/framework/frameworktest"
)

type order struct {
	id, memo string
	paid     bool
}

var errPaid = errors.New("the order is paid")

func (o *order) Apply(event framework.Event) {
	switch event := event.(type) {
	case Placed:
		o.id = event.Order
	case Paid:
		o.paid, o.memo = true, event.memo
	}
}

func pay(cents int) func(*order) ([]framework.Event, error) {
	return func(o *order) ([]framework.Event, error) {
		if o.paid {
			return nil, fmt.Errorf("pay %s: %w", o.id, errPaid)
		}
		return []framework.Event{&Paid{Order: o.id, Cents: cents, memo: "not stored"}}, nil
	}
}

func TestAScenarioGoesOnFromTheEventsAsStored(t *testing.T) {
	state := frameworktest.Given[order](t, Placed{"o-1"}).
		When(pay(5)).Then(Paid{Order: "o-1", Cents: 5}).
		When(pay(5)).ThenError(errPaid).
		State()
	assert.Equal(t, &order{id: "o-1", paid: true}, state)
}

func TestAWrongExpectationFailsTheTest(t *testing.T) {
	type scenario = *frameworktest.Scenario[order]
	for want, expect := range map[string]func(scenario){
		`"cents":6`:             func(s scenario) { s.When(pay(5)).Then(Paid{Order: "o-1", Cents: 6}) },
		"want: no event":        func(s scenario) { s.When(pay(5)).Then() },
		"the command succeeded": func(s scenario) { s.When(pay(5)).ThenError(errPaid) },
		"cents is negative":     func(s scenario) { s.When(pay(-1)).Then(Paid{Order: "o-1", Cents: -1}) },
		"checks nothing":        func(s scenario) { s.When(pay(5)) },
		"an event is nil":       func(s scenario) { s.When(pay(5)).Then(nil) },
		"the command failed: pay o-1": func(s scenario) {
			s.When(pay(5)).Then(Paid{Order: "o-1", Cents: 5}).When(pay(5)).Then()
		},
		"failed otherwise": func(s scenario) {
			s.When(pay(5)).Then(Paid{Order: "o-1", Cents: 5}).When(pay(5)).ThenError(errors.ErrUnsupported)
		},
	} {
		assert.Contains(t, failuresOf(t, func(t testing.TB) { expect(frameworktest.Given[order](t, Placed{"o-1"})) }), want)
	}
}
