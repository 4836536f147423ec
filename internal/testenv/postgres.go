package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// The superuser that every PostgreSQL server has. The password is distinctive, so
// that a test can assert that it shows in no log or error.
const (
	PostgresUser     = "millrace"
	PostgresPassword = "never-log-9Pg4vZ"
)

// PostgresServer is one PostgreSQL cluster. It syncs each commit to disk.
type PostgresServer struct {
	dir      string
	programs string
	port     int
	server   *Process
	created  atomic.Int64
}

// StartPostgres makes a cluster and returns once it accepts connections. ctx
// bounds only the start; the server runs until [PostgresServer.Close].
//
// The programs are those beside the postgres on PATH, or else Debian's newest.
// Under root they run as the user nobody.
func StartPostgres(ctx context.Context) (*PostgresServer, error) {
	programs, err := findPostgres()
	if err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "millrace-postgres-")
	if err != nil {
		return nil, err
	}
	p := &PostgresServer{dir: dir, programs: programs, port: port, server: &Process{}}
	if err = p.create(ctx); err == nil {
		err = p.Start(ctx)
	}
	if err == nil {
		// Hashing the password is most of a connection's cost, where the server lets it be less.
		err = p.exec(ctx, `SELECT set_config(name, '1', false) FROM pg_settings WHERE name = 'scram_iterations';
			ALTER ROLE CURRENT_USER PASSWORD '`+PostgresPassword+`'`)
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

// Postgres starts a server for this test alone. A test that leaves the server
// itself in peace uses [SharedPostgres] instead.
func Postgres(t testing.TB) *PostgresServer {
	t.Helper()
	p, err := StartPostgres(t.Context())
	mustStart(t, err)
	closeWith(t, p.Close)
	return p
}

func (p *PostgresServer) create(ctx context.Context) error {
	data, password := filepath.Join(p.dir, "data"), filepath.Join(p.dir, "password")
	if err := os.WriteFile(password, []byte(PostgresPassword), 0o600); err != nil {
		return err
	}
	user, programs, err := leaveRoot(ctx, p.programs, p.dir, password)
	if err != nil {
		return fmt.Errorf("set PostgreSQL up for a user other than root: %w", err)
	}
	program := func(name string, args ...string) *Process {
		return &Process{
			Path: filepath.Join(programs, name), Args: args, Dir: p.dir, Env: []string{"LC_ALL=C"},
			LogFile: filepath.Join(p.dir, name+".log"), hidden: []string{"PG"}, user: user,
		}
	}
	p.server = program("postgres", "-D", data, "-h", loopback, "-p", strconv.Itoa(p.port), "-k", "",
		"-c", "max_connections=300", "-c", "dynamic_shared_memory_type=mmap")
	return runToEnd(ctx, program("initdb", "--pgdata", data, "--username", PostgresUser, "--pwfile", password,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync"))
}

func runToEnd(ctx context.Context, p *Process) error {
	if err := p.Start(); err != nil {
		return err
	}
	select {
	case <-p.Exited():
	case <-ctx.Done():
		return errors.Join(ctx.Err(), p.Kill())
	}
	if err := p.Err(); err != nil {
		return fmt.Errorf("run %s: %w\n%s", p.Path, err, p.Log())
	}
	return nil
}

// URL returns the URL of the database postgres, with the user and password.
func (p *PostgresServer) URL() string { return p.databaseURL("postgres") }

func (p *PostgresServer) databaseURL(name string) string {
	u := url.URL{
		Scheme: "postgres", User: url.UserPassword(PostgresUser, PostgresPassword),
		Host: p.Addr(), Path: "/" + name, RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Addr returns the host:port that the server listens on.
func (p *PostgresServer) Addr() string { return hostPort(p.port) }

// Program returns the path of one of the server's own programs, such as pg_dump.
func (p *PostgresServer) Program(name string) string { return filepath.Join(p.programs, name) }

// Log returns what the server has logged in all its runs.
func (p *PostgresServer) Log() string { return p.server.Log() }

// NewDatabase makes an empty database and returns its URL.
func (p *PostgresServer) NewDatabase(ctx context.Context) (string, error) {
	name, err := p.addDatabase(ctx)
	if err != nil {
		return "", err
	}
	return p.databaseURL(name), nil
}

// Database returns the URL of an empty database, which is dropped with the test.
func (p *PostgresServer) Database(t testing.TB) string {
	t.Helper()
	name, err := p.addDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// Dropping only saves disk space, and the test may have killed the server.
		_ = p.DropDatabase(context.Background(), p.databaseURL(name))
	})
	return p.databaseURL(name)
}

func (p *PostgresServer) addDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprintf("test%d", p.created.Add(1))
	if err := p.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("create database %s: %w", name, err)
	}
	return name, nil
}

func (p *PostgresServer) exec(ctx context.Context, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, p.URL())
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, statement).Close(), conn.Close(ctx))
}

// Start starts a killed server again, with the same port and data. It returns
// once the recovery is over.
func (p *PostgresServer) Start(ctx context.Context) error {
	err := p.server.Start()
	if err == nil {
		err = await(ctx, p.server, func(ctx context.Context) error { return p.exec(ctx, "SELECT 1") })
	}
	if err != nil {
		return fmt.Errorf("start PostgreSQL: %w", err)
	}
	return nil
}

// Kill ends all the server's processes with SIGKILL, and waits until they are gone.
func (p *PostgresServer) Kill() error { return p.server.killFamily() }

// Close stops the server and deletes its files. Closing twice is harmless.
func (p *PostgresServer) Close() error {
	// Unlike a kill, an immediate shutdown gives the shared memory back.
	err := p.server.current().signal(syscall.SIGQUIT)
	if err == nil {
		<-p.server.Exited()
	}
	return errors.Join(err, os.RemoveAll(p.dir))
}

// DropDatabase drops the database at a URL, whoever is connected to it.
func (p *PostgresServer) DropDatabase(ctx context.Context, databaseURL string) error {
	location, _, _ := strings.Cut(databaseURL, "?")
	return p.exec(ctx, "DROP DATABASE "+path.Base(location)+" WITH (FORCE)")
}
