package main

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/testenv"
)

// TestTutorial does what docs/tutorial.md says. A console block has commands and their output,
// a go block a whole file, named just before it, and a text block lines of the app's log.
// In output, … stands for any text. This binary takes the place of the installed command.
func TestTutorial(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("curl"); err != nil {
		t.Skip("the tutorial uses curl")
	}
	page, err := os.ReadFile(filepath.Join(checkout(t), "docs", "tutorial.md"))
	require.NoError(t, err)
	r := newReader(t)

	done := map[string]int{}
	for _, block := range regexp.MustCompile("(?s)(?:`([^`\n]+\\.go)`:\n\n)?```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		file, kind, text := block[1], block[2], block[3]
		done[kind]++
		switch kind {
		case "console":
			for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, output, _ := strings.Cut(step, "\n")
				r.run(command, output)
			}
		case "go":
			require.FileExists(t, filepath.Join(r.dir, file))
			require.NoError(t, os.WriteFile(filepath.Join(r.dir, file), []byte(text), 0o666))
		case "text":
			r.await(func(c *assert.CollectT) { assert.Regexp(c, pattern(text), r.app.Log()) })
		}
	}
	for _, kind := range []string{"console", "go", "text"} {
		require.Positive(t, done[kind], "blocks of %s", kind)
	}
}

// reader is someone at a terminal, with the app in a second one.
type reader struct {
	t         *testing.T
	dir, addr string
	env       []string
	app       *testenv.Process
}

func newReader(t *testing.T) *reader {
	addr, err := testenv.FreeAddr()
	require.NoError(t, err)
	r := &reader{t: t, dir: t.TempDir(), addr: addr}
	r.env = append(goEnv(t), "HTTP_ADDR="+r.addr, "DASHBOARD_ADDR=127.0.0.1:0", "DATABASE_URL=", "AMQP_URL=")
	t.Cleanup(r.stopApp)
	return r
}

func (r *reader) run(command, want string) {
	r.t.Log("$", command)
	if dir, ok := strings.CutPrefix(command, "cd "); ok {
		r.dir = filepath.Join(r.dir, dir)
		return
	}
	switch {
	case command == "go run .":
		r.startApp()
	case strings.HasPrefix(command, "millrace poison list"): // which shows what the app does meanwhile
		r.await(func(c *assert.CollectT) { r.shell(c, command, want) })
	default:
		r.shell(r.t, command, want)
	}
}

func (r *reader) shell(t require.TestingT, command, want string) {
	shell := exec.CommandContext(r.t.Context(), "sh", "-c", strings.ReplaceAll(command, "127.0.0.1:8080", r.addr))
	shell.Dir, shell.Env = r.dir, slices.Concat(os.Environ(), r.env, []string{"no_proxy=127.0.0.1"})
	output, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Regexp(t, pattern(want), string(output))
}

// startApp builds and runs apart, since go run does not pass a signal on.
func (r *reader) startApp() {
	r.stopApp()
	r.shell(r.t, "go build -ldflags='-s -w' -o app.exe .", "")
	r.app = &testenv.Process{Path: filepath.Join(r.dir, "app.exe"), Dir: r.dir, Env: r.env, LogFile: filepath.Join(r.t.TempDir(), "log")}
	require.NoError(r.t, r.app.Start())
	r.await(func(c *assert.CollectT) {
		response, err := http.Get("http://" + r.addr + "/readyz")
		require.NoError(c, err, r.app.Log())
		defer response.Body.Close()
		assert.Equal(c, http.StatusOK, response.StatusCode)
	})
}

func (r *reader) stopApp() {
	if r.app != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		assert.NoError(r.t, r.app.Terminate(ctx), r.app.Log())
	}
}

func (r *reader) await(condition func(*assert.CollectT)) {
	require.EventuallyWithT(r.t, condition, time.Minute, 100*time.Millisecond)
}

// pattern matches the words of some output in their order, however they are spaced.
func pattern(output string) string {
	return "(?s)" + strings.NewReplacer(" … ", ".*", "…", ".*", " ", `\s+`).Replace(regexp.QuoteMeta(strings.Join(strings.Fields(output), " ")))
}
