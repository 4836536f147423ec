package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// ErrNotInstalled reports that a server's program is not on PATH.
var ErrNotInstalled = errors.New("not installed")

func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is %w: put it on PATH, or install micromamba and run `make test`, "+
			"which takes it from conda-forge", name, ErrNotInstalled)
	}
	return path, nil
}

// Compose returns the path of docker-compose, which reads a compose file without a Docker engine.
func Compose(t testing.TB) string {
	t.Helper()
	path, err := findProgram("docker-compose")
	mustStart(t, err)
	return path
}

// mustStart ends the test if its server did not start. A missing program is a
// skip, except in CI, where a skip would hide that nothing was tested.
func mustStart(t testing.TB, err error) {
	t.Helper()
	switch {
	case err == nil:
	case errors.Is(err, ErrNotInstalled) && os.Getenv("CI") != "true":
		t.Skip(err)
	default:
		t.Fatal(err)
	}
}

func closeWith(t testing.TB, stop func() error) {
	t.Cleanup(func() {
		if err := stop(); err != nil {
			t.Error(err)
		}
	})
}
