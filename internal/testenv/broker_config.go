package testenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// memoryWatermark is the share of the machine's memory that raises the alarm.
const memoryWatermark = "0.6"

func (b *Broker) path(name string) string { return filepath.Join(b.dir, name) }

func (b *Broker) dataDir() string { return b.path("data") }

func (b *Broker) serverProcess() *Process {
	port := strconv.Itoa(b.distPort)
	p := b.erlangProcess(filepath.Join(b.site.scripts, "rabbitmq-server"),
		"-noinput", "+Bd",
		// A node that is named from the outset skips RabbitMQ's own set-up of
		// distribution, which boots a second VM and probes every interface.
		"-sname", b.node,
		"-kernel", "inet_dist_listen_min", port, "inet_dist_listen_max", port,
	)
	// With this the script replaces itself by the VM, so signals reach the node
	// and not a shell.
	p.Env = append(p.Env, "RABBITMQ_ALLOW_INPUT=true")
	p.LogFile = b.path("server.log")
	return p
}

// erlangProcess describes a program that sees this node's settings and none of
// the machine's.
func (b *Broker) erlangProcess(path string, args ...string) *Process {
	return &Process{
		Path:   path,
		Args:   args,
		Dir:    b.dir,
		hidden: []string{"RABBITMQ_", "ERL_"},
		Env: []string{
			"PATH=" + b.site.erlang + string(os.PathListSeparator) + os.Getenv("PATH"),
			"HOME=" + b.site.dir,
			"ERL_EPMD_ADDRESS=" + loopback,
			"ERL_EPMD_PORT=" + strconv.Itoa(b.site.epmdPort),
			"ERL_CRASH_DUMP_SECONDS=0",
			// Every VM reads these, including those that RabbitMQ spawns.
			"ERL_AFLAGS=+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false " +
				"-kernel inet_dist_use_interface {127,0,0,1}",
			// Bound schedulers of several nodes would compete for the same cores.
			"RABBITMQ_SCHEDULER_BIND_TYPE=u",
			"RABBITMQ_NODENAME=" + b.node,
			"RABBITMQ_DIST_PORT=" + strconv.Itoa(b.distPort),
			"RABBITMQ_CTL_DIST_PORT_MIN=0",
			"RABBITMQ_CTL_DIST_PORT_MAX=0",
			"RABBITMQ_CONFIG_FILE=" + b.path("rabbitmq.conf"),
			"RABBITMQ_CONF_ENV_FILE=" + b.path("absent-env.conf"),
			"RABBITMQ_ADVANCED_CONFIG_FILE=" + b.path("absent-advanced.config"),
			"RABBITMQ_ENABLED_PLUGINS_FILE=" + b.path("enabled_plugins"),
			"RABBITMQ_MNESIA_BASE=" + b.dataDir(),
			"RABBITMQ_LOG_BASE=" + b.dir,
			"RABBITMQ_LOGS=-",
		},
	}
}

func (b *Broker) writeConfig(vhosts []string) error {
	defs, err := definitions(vhosts)
	if err != nil {
		return err
	}
	plugins := "[].\n"
	if b.httpPort != 0 {
		plugins = "[rabbitmq_management].\n"
	}
	return errors.Join(
		os.WriteFile(b.path("definitions.json"), defs, 0o600),
		os.WriteFile(b.path("enabled_plugins"), []byte(plugins), 0o600),
		os.WriteFile(b.path("rabbitmq.conf"), []byte(b.settings()), 0o600),
	)
}

func (b *Broker) settings() string {
	lines := []string{
		"listeners.tcp.1 = " + b.Addr(),
		"load_definitions = " + b.path("definitions.json"),
		"vm_memory_high_watermark.relative = " + memoryWatermark,
	}
	if b.certs != nil {
		lines = append(lines,
			"listeners.ssl.1 = "+hostPort(b.tlsPort),
			"ssl_options.cacertfile = "+b.certs.CAFile,
			"ssl_options.certfile = "+b.certs.ServerCertFile,
			"ssl_options.keyfile = "+b.certs.ServerKeyFile,
			"ssl_options.verify = verify_peer",
			"ssl_options.fail_if_no_peer_cert = true",
		)
	}
	if b.httpPort != 0 {
		lines = append(lines, "management.tcp.ip = "+loopback, "management.tcp.port = "+strconv.Itoa(b.httpPort))
	}
	if len(b.site.nodes) > 1 {
		lines = append(lines, "cluster_formation.peer_discovery_backend = classic_config")
		for i, peer := range b.site.nodes {
			lines = append(lines, fmt.Sprintf("cluster_formation.classic_config.nodes.%d = %s", i+1, peer.node))
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

// definitions lists the user and the vhosts. RabbitMQ loads them before it
// opens its listeners, so a wiped node never refuses a client that reconnects.
func definitions(vhosts []string) ([]byte, error) {
	type object = map[string]string
	defs := map[string][]object{
		"users": {{"name": BrokerUser, "password": BrokerPassword, "tags": "administrator"}},
	}
	for _, vhost := range vhosts {
		defs["vhosts"] = append(defs["vhosts"], object{"name": vhost})
		defs["permissions"] = append(defs["permissions"],
			object{"user": BrokerUser, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"})
	}
	return json.Marshal(defs)
}
