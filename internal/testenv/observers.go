package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// findPackaged returns the first of some programs that is on PATH. They come from the
// system's packages, which make does not install.
func findPackaged(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	mustStart(t, fmt.Errorf("%s is %w: put it on PATH, as `apt-get install %[1]s` does", names[0], ErrNotInstalled))
	return ""
}

// Chromium returns the path of a browser for end-to-end tests.
func Chromium(t testing.TB) string {
	t.Helper()
	return findPackaged(t, "chromium", "chromium-browser", "google-chrome")
}

// Promtool returns the path of the program that checks Prometheus' configuration.
func Promtool(t testing.TB) string {
	t.Helper()
	return findPackaged(t, "promtool")
}

// Prometheus starts a server for this test that scrapes the targets, each a host:port,
// every second and evaluates a file of rules. It returns the server's URL.
func Prometheus(t testing.TB, rules string, targets ...string) string {
	t.Helper()
	program := findPackaged(t, "prometheus")
	addr, err := FreeAddr()
	mustStart(t, err)
	rules, err = filepath.Abs(rules)
	mustStart(t, err)
	config := fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\nscrape_configs:\n", rules)
	for i, target := range targets {
		config += fmt.Sprintf("- {job_name: job%d, static_configs: [{targets: [%q]}]}\n", i, target)
	}
	dir := t.TempDir()
	serve(t, dir, config, addr, program, "--config.file=config.yml", "--storage.tsdb.path=data", "--web.listen-address="+addr)
	return "http://" + addr
}

// Jaeger starts a Jaeger with memory storage for this test, and returns the URLs of its
// OTLP/HTTP receiver and its query API. `make test-jaeger` builds the program.
func Jaeger(t testing.TB) (otlp, query string) {
	t.Helper()
	program, err := findProgram("jaeger")
	mustStart(t, err)
	var addrs [3]string
	for i := range addrs {
		addrs[i], err = FreeAddr()
		mustStart(t, err)
	}
	// Every listener is named, since the defaults bind all interfaces.
	config := fmt.Sprintf(`
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines: {traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}}
  telemetry: {metrics: {level: none}}
extensions:
  jaeger_storage: {backends: {memory: {memory: {max_traces: 10000}}}}
  jaeger_query: {storage: {traces: memory}, http: {endpoint: %q}, grpc: {endpoint: %q}}
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {jaeger_storage_exporter: {trace_storage: memory}}
`, addrs[0], addrs[1], addrs[2])
	serve(t, t.TempDir(), config, addrs[2], program, "--config=config.yml")
	return "http://" + addrs[2], "http://" + addrs[0]
}

// serve runs a program in dir, beside its config.yml, until the test ends.
func serve(t testing.TB, dir, config, addr, program string, args ...string) {
	t.Helper()
	mustStart(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	// The sampler keeps a server from sending spans of its own anywhere.
	server := &Process{Path: program, Args: args, Dir: dir, LogFile: filepath.Join(dir, "log"), Env: []string{"OTEL_TRACES_SAMPLER=always_off"}}
	mustStart(t, server.Start())
	closeWith(t, server.Kill)
	mustStart(t, await(t.Context(), server, listening(addr)))
}
