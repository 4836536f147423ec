package framework

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"go.uber.org/dig"
	"go.uber.org/fx"
)

// site is the file and line of a declaration in the user's code.
type site string

// caller returns the site of the call to the function that calls it.
func caller() site {
	_, file, line, _ := runtime.Caller(2)
	return site(fmt.Sprintf("%s:%d", file, line))
}

// wiringError is a mistake in how an app is put together.
type wiringError struct {
	at  site
	err error
}

func (e *wiringError) Error() string { return fmt.Sprintf("%s: %v", e.at, e.err) }

func (e *wiringError) Unwrap() error { return e.err }

func (at site) errorf(format string, args ...any) error { return at.wrap(fmt.Errorf(format, args...)) }

// wrap places err at the site, unless it has a place of its own.
func (at site) wrap(err error) error {
	if err == nil {
		return nil
	}
	if placed, ok := errors.AsType[*wiringError](err); ok {
		return placed
	}
	return &wiringError{at, err}
}

// needing is a step of the wiring that takes a value from the fx graph. If there is
// none, the error is placed at the site.
func needing[S any](at site, step func(*engine, S) error) fx.Option {
	return fx.Options(
		fx.Invoke(func(e *engine) { e.wiring = at }),
		fx.Invoke(func(e *engine, service S) error {
			e.wiring = ""
			return step(e, service)
		}),
	)
}

// claim records a declaration whose name must be unique in the app.
func (e *engine) claim(what string, at site) error {
	if first, taken := e.claims[what]; taken {
		return fmt.Errorf("the name is taken at %s", first)
	}
	e.claims[what] = at
	return nil
}

// shorten reduces fx's chain of errors to its cause, placed at the last function
// of the user's that the chain names, or else at fallback.
func shorten(err error, fallback site) error {
	if placed, ok := errors.AsType[*wiringError](err); ok {
		return placed
	}
	at, text := fallback, err.Error()
	ours := regexp.MustCompile(`^(reflect$|go\.uber\.org/|github\.com/millrace/millrace/(framework|tracing|tracing/dashboard|plugins/[a-z]+)$)`)
	for _, function := range slices.Backward(regexp.MustCompile(`function "([^"]+)"\.\S+\s+\((.+?:\d+)\)`).FindAllStringSubmatch(text, -1)) {
		if !ours.MatchString(function[1]) {
			at = site(function[2])
			break
		}
	}
	if twice := regexp.MustCompile(`cannot provide (\S+) from .*already provided`).FindStringSubmatch(text); twice != nil {
		what := strings.NewReplacer("driver.Store", "a store", "driver.Transport", "a transport").Replace(twice[1])
		return at.errorf("the app has %s twice; remove one", what)
	}
	cause := dig.RootCause(err)
	if missing := regexp.MustCompile(`^missing types?: (.*)`).FindStringSubmatch(cause.Error()); missing != nil {
		return at.errorf("nothing provides %s; add a constructor with fx.Provide", missing[1])
	}
	return at.wrap(cause)
}
