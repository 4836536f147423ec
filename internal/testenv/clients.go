package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

// Node returns the command that runs a script which requires an npm package, given as
// name@version. npm installs that once, under the repository's folder .tools.
func Node(t testing.TB, pkg, script string, args ...string) *exec.Cmd {
	t.Helper()
	npm, node := findPackaged(t, "npm"), findPackaged(t, "node")
	root, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}").Output()
	mustStart(t, err)
	dir := filepath.Join(strings.TrimSpace(string(root)), ".tools", "npm", strings.ReplaceAll(pkg, "/", "-"))
	mustStart(t, os.MkdirAll(dir, 0o755))
	lock := flock.New(dir + ".lock")
	mustStart(t, lock.Lock())
	defer lock.Close()
	modules := filepath.Join(dir, "node_modules")
	if _, err := os.Stat(filepath.Join(modules, ".package-lock.json")); err != nil { // which npm writes last
		install := exec.CommandContext(t.Context(), npm, "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", pkg)
		if output, err := install.CombinedOutput(); err != nil {
			t.Fatalf("npm install %s: %v\n%s", pkg, err, output)
		}
	}
	cmd := exec.CommandContext(t.Context(), node, append([]string{script}, args...)...)
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "NODE_PATH="+modules), dieWithParent()
	return cmd
}

// Java returns the command that runs a source file with Debian's RabbitMQ client.
func Java(t testing.TB, source string, args ...string) *exec.Cmd {
	t.Helper()
	jars := []string{"/usr/share/java/amqp-client.jar", "/usr/share/java/slf4j-api.jar", "/usr/share/java/slf4j-nop.jar"}
	_, err := exec.LookPath("javac") // a runtime alone cannot run a source file
	for i := 0; i < len(jars) && err == nil; i++ {
		_, err = os.Stat(jars[i])
	}
	if err != nil {
		mustStart(t, fmt.Errorf("the Java client is %w: run `apt-get install default-jdk-headless librabbitmq-client-java`: %w", ErrNotInstalled, err))
	}
	// The first two flags suit a program that runs for seconds.
	flags := []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", strings.Join(jars, string(os.PathListSeparator)), source}
	cmd := exec.CommandContext(t.Context(), "java", append(flags, args...)...)
	cmd.SysProcAttr = dieWithParent()
	return cmd
}
