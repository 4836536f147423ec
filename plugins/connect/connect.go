// Package connect picks an app's store and transport from its configuration, so that
// one program runs alone on SQLite and as a service on PostgreSQL and RabbitMQ.
package connect

import (
	"cmp"
	"os"
	"strings"

	"go.uber.org/fx"

	"github.com/millrace/millrace/plugins/embedded"
	"github.com/millrace/millrace/plugins/postgres"
	"github.com/millrace/millrace/plugins/rabbitmq"
	"github.com/millrace/millrace/plugins/sqlite"
)

// FromEnv is the [Store] at DATABASE_URL, or else the SQLite file at path, with the
// [Transport] at AMQP_URL.
func FromEnv(path string) fx.Option {
	return fx.Options(Store(cmp.Or(os.Getenv("DATABASE_URL"), path)), Transport(os.Getenv("AMQP_URL")))
}

// Store takes a PostgreSQL URL or the path of a SQLite file.
func Store(location string) fx.Option {
	if IsPostgres(location) {
		return postgres.Module(location)
	}
	return sqlite.Module(location)
}

// IsPostgres reports whether [Store] takes location for a PostgreSQL URL.
func IsPostgres(location string) bool {
	return strings.HasPrefix(location, "postgres://") || strings.HasPrefix(location, "postgresql://")
}

// Transport is RabbitMQ at url, or the embedded transport if that is empty.
func Transport(url string) fx.Option {
	if url == "" {
		return embedded.Module()
	}
	return rabbitmq.Module(url)
}
