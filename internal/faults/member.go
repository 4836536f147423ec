package faults

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/millrace/millrace/internal/faults/roles"
	"github.com/millrace/millrace/internal/testenv"
)

// member is one replica of a role, through all its lives.
type member struct {
	name    string
	spec    roles.Spec
	client  roles.Client
	process *testenv.Process
	// links has the member's own way to each broker node.
	links []*testenv.Proxy
	// storeLink is its own way to the database server, or nil.
	storeLink *testenv.Proxy
	// up is true while the process is meant to be running.
	up bool
}

// addMember sets a member up, and does not start it.
func (r *run) addMember(role string, replica int) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	addr, err := testenv.FreeAddr()
	if err != nil {
		return err
	}
	name := fmt.Sprintf("%s-%d", role, replica)
	m := &member{
		name: name,
		spec: roles.Spec{
			Role: role, Replica: replica, Replicas: r.Replicas,
			Script: r.Script, Folder: r.folder, Addr: addr, Store: r.stores[role], Partitions: r.Partitions, Packed: r.Packed,
		},
		client:  roles.Client{Addr: addr},
		process: &testenv.Process{Path: program, LogFile: r.folder.Log(name)},
	}
	r.members = append(r.members, m)
	if role == roles.Ledger || role == roles.Journal {
		m.spec.Break = r.Break
	}
	if r.database != nil && m.spec.Store != "" {
		if m.storeLink, err = testenv.StartProxy(r.database.Addr()); err != nil {
			return err
		}
		m.spec.Store, r.closers = roles.Store(m.storeLink.Rewrite(string(m.spec.Store))), append(r.closers, m.storeLink)
	}
	var urls []string
	for i := range r.nodes {
		// Members prefer different nodes, so that most are not on a queue's leader.
		node := r.nodes[(i+len(r.members))%len(r.nodes)]
		link, err := testenv.StartProxy(node.Addr())
		if err != nil {
			return err
		}
		m.links, urls = append(m.links, link), append(urls, link.Rewrite(node.URL()))
		r.closers = append(r.closers, link)
	}
	m.spec.Broker = strings.Join(urls, ",")
	return nil
}

// start begins a member's next life.
func (r *run) start(m *member) error {
	r.lives = append(r.lives, m)
	m.spec.Life = len(r.lives) - 1
	spec, err := m.spec.Env()
	if err != nil {
		return err
	}
	// A data race must end the process there and then, or a kill would hide it.
	m.process.Env = []string{spec, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	m.up = true
	return m.process.Start()
}

func (r *run) kill(m *member) error {
	if err := m.crashed(); err != nil {
		return err
	}
	m.up, r.killed[m.spec.Life] = false, true
	return m.process.Kill()
}

// terminate fails unless the process stops cleanly.
func (r *run) terminate(ctx context.Context, m *member) error {
	ctx, cancel := context.WithTimeout(ctx, r.Patience)
	defer cancel()
	if err := m.crashed(); err != nil {
		return err
	}
	m.up = false
	if err := m.process.Terminate(ctx); err != nil {
		return fmt.Errorf("%s did not stop cleanly: %w", m.name, err)
	}
	return nil
}

// crashed returns an error if the process has ended without being told to.
func (m *member) crashed() error {
	select {
	case <-m.process.Exited():
		if m.up {
			log := m.process.Log()
			return fmt.Errorf("%s ended by itself; its log ends:\n%s", m.name, log[max(0, len(log)-2000):])
		}
	default:
	}
	return nil
}
