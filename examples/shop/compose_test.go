package main_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace/millrace/internal/testenv"
)

type container struct {
	Hostname    string
	Command     []string
	Environment map[string]string
	Build       *struct{ Context, Dockerfile string }
	Ports       []struct {
		HostIP    string `json:"host_ip"`
		Published string
	}
	Volumes []mount
}

type mount struct{ Type, Source, Target string }

// containers returns the services of the compose file, as docker-compose understands it.
func containers(t *testing.T) map[string]container {
	t.Helper()
	var complaints strings.Builder
	config := exec.Command(testenv.Compose(t), "--file", "deploy/compose.yaml", "config", "--format", "json")
	config.Stderr = &complaints
	output, err := config.Output()
	require.NoError(t, err, complaints.String())
	var project struct{ Services map[string]container }
	require.NoError(t, json.Unmarshal(output, &project))
	return project.Services
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestComposePublishesOnLoopbackAndKeepsItsData(t *testing.T) {
	t.Parallel()
	all := containers(t)
	published := map[string]bool{}
	for name, c := range all {
		for _, port := range c.Ports {
			assert.Equal(t, "127.0.0.1", port.HostIP, name)
			assert.False(t, published[port.Published], "port %s is published twice", port.Published)
			published[port.Published] = true
		}
		for _, volume := range c.Volumes {
			if volume.Type == "bind" {
				assert.FileExists(t, volume.Source, name)
			}
		}
		if c.Build != nil {
			assert.FileExists(t, filepath.Join(c.Build.Context, c.Build.Dockerfile), name)
			assert.FileExists(t, filepath.Join(c.Build.Context, ".dockerignore"), name)
		}
	}
	for _, name := range []string{"orders", "dashboard", "rabbitmq", "postgres", "mailpit", "jaeger", "prometheus", "grafana"} {
		assert.NotEmpty(t, all[name].Ports, name)
	}
	assert.Equal(t, "rabbitmq", all["rabbitmq"].Hostname)
	assert.Contains(t, all["rabbitmq"].Volumes, mount{"volume", "rabbitmq", "/var/lib/rabbitmq"})
	assert.Contains(t, all["postgres"].Volumes, mount{"volume", "postgres", "/var/lib/postgresql"})
}

func TestComposeRunsAndWatchesEveryModule(t *testing.T) {
	t.Parallel()
	all := containers(t)
	for _, module := range []string{"orders", "inventory", "email", "sales", "fulfilment"} {
		database := all[module].Environment["DATABASE_URL"]
		assert.Equal(t, []string{"serve", "--modules", module}, all[module].Command)
		assert.Contains(t, database, "@postgres/"+module+"?")
		assert.Contains(t, all["dashboard"].Command, "--store="+module+"="+database)
		assert.Contains(t, readText(t, "deploy/databases.sql"), "CREATE DATABASE "+module+";")
		assert.Contains(t, readText(t, "deploy/prometheus.yml"), `"`+module+`:8080"`)
	}
}

func TestComposeGivesPrometheusAValidConfiguration(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	for _, volume := range containers(t)["prometheus"].Volumes {
		if volume.Type == "bind" {
			target := filepath.Join(root, volume.Target)
			require.NoError(t, os.MkdirAll(filepath.Dir(target), 0o700))
			require.NoError(t, os.Symlink(volume.Source, target))
		}
	}
	output, err := exec.Command(testenv.Promtool(t), "check", "config", filepath.Join(root, "etc/prometheus/prometheus.yml")).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Regexp(t, `alerts.yml\s+SUCCESS: [1-9]\d* rules found`, string(output))
}
