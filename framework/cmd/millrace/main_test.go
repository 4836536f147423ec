package main

import (
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
)

// TestMain puts this binary on PATH as millrace.
func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"millrace": main}) }

func checkout(t *testing.T) string {
	t.Helper()
	root, err := filepath.Abs("../../..")
	require.NoError(t, err)
	return root
}

// goEnv makes a generated app build as this test was built, so that they share the build cache.
func goEnv(t *testing.T) []string {
	t.Helper()
	names := []string{"GOFLAGS", "GOCACHE", "GOMODCACHE", "GOPROXY", "GOTOOLCHAIN", "CGO_ENABLED"}
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"env"}, names...)...).Output()
	require.NoError(t, err)
	// Short runs of the compiler and the linker are cheaper with less garbage collection.
	env := []string{"GOWORK=off", "GORACE=atexit_sleep_ms=0", "GOGC=800"}
	for i, value := range strings.Split(string(output), "\n")[:len(names)] {
		if names[i] == "GOFLAGS" {
			value += " -buildvcs=false"
			if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
				value += " -race"
			}
		}
		env = append(env, names[i]+"="+value)
	}
	return env
}
