package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/millrace/millrace/framework"
	"github.com/millrace/millrace/internal/catalog"
	"github.com/millrace/millrace/internal/cli/console"
	"github.com/millrace/millrace/internal/cli/target"
	"github.com/millrace/millrace/internal/secret"
)

// finding is the result of a check. Subject is a queue, if it is about one.
type finding struct {
	Check   string `json:"check"`
	OK      bool   `json:"ok"`
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail,omitempty"`
}

// examination is one run of doctor.
type examination struct {
	connection
	app        *target.App
	management string
	maxLag     time.Duration

	findings []finding
}

func doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor [QUEUE...]",
		Short: "Check connections, topology, orphaned queues, relay lag and poison",
		Long: `Check connections, topology, orphaned queues, relay lag and poison. It changes nothing.

It exits with 3 if it finds a problem, and with 5 if a server cannot be reached. With --app it
also compares the store with that app's code.`,
		Example: `  millrace doctor
  millrace doctor --app . --management http://localhost:15672
  millrace doctor orders.audit --no-store`,
	}
	e := &examination{app: target.Flags(command)}
	command.Flag("app").DefValue = ""
	e.flags(command)
	command.Flags().StringVar(&e.management, "management", "", "RabbitMQ's management URL, to find queues that the store does not know (default: RABBITMQ_MANAGEMENT_URL)")
	command.Flags().DurationVar(&e.maxLag, "max-lag", 30*time.Second, "how far the relay may be behind")
	command.ValidArgsFunction = e.complete
	command.RunE = func(_ *cobra.Command, args []string) error {
		err := e.use(command, queues, func(s *session) error { return e.examine(command, s, args) })
		if errors.Is(err, errMismatch) {
			e.problem("connections", "", "%v", err)
		} else if err != nil {
			return errors.Join(err, e.print(command))
		}
		if err := e.print(command); err != nil {
			return err
		}
		if problems := slices.DeleteFunc(e.findings, func(f finding) bool { return f.OK }); len(problems) > 0 {
			return console.Found.Errorf("found %s", count(len(problems), "problem"))
		}
		return nil
	}
	return command
}

func (e *examination) problem(check, subject, format string, args ...any) {
	e.findings = append(e.findings, finding{Check: check, Subject: subject, Detail: secret.NewMask().URLs(fmt.Sprintf(format, args...))})
}

// pass records each check that has found no problem.
func (e *examination) pass(checks ...string) {
	for _, check := range checks {
		if !slices.ContainsFunc(e.findings, func(f finding) bool { return f.Check == check }) {
			e.findings = append(e.findings, finding{Check: check, OK: true})
		}
	}
}

func (e *examination) print(command *cobra.Command) (err error) {
	for _, f := range e.findings {
		err = errors.Join(err, console.Print(command, f, func(out io.Writer) {
			switch {
			case f.OK:
				row(out, "ok       "+f.Check)
			case f.Subject == "":
				row(out, fmt.Sprintf("PROBLEM  %s: %s", f.Check, f.Detail))
			default:
				row(out, fmt.Sprintf("PROBLEM  %s: %s: %s", f.Check, f.Subject, f.Detail))
			}
		}))
	}
	return err
}

func (e *examination) examine(command *cobra.Command, s *session, names []string) error {
	ctx := command.Context()
	management := cmp.Or(e.management, os.Getenv("RABBITMQ_MANAGEMENT_URL"))
	whole := len(names) == 0 && s.database != ""
	if !whole && (command.Flags().Changed("app") || e.management != "") {
		return console.Usage.Errorf("--app and --management compare a whole store, so they need one, and take no queue")
	}
	e.pass("connections")
	all, err := s.statuses(ctx, names)
	var known []string
	for i := 0; i < len(all) && err == nil; i++ {
		var topology framework.Topology
		topology, err = s.Topology(ctx, all[i].Queue)
		e.checkSubscription(all[i], topology)
		known = append(known, topology.Queues...)
	}
	if err == nil && command.Flags().Changed("app") {
		err = e.checkCode(ctx, all)
	}
	if err == nil && whole && management != "" && s.amqp != "" {
		err = e.checkStrangers(ctx, management, s.amqp, known)
	}
	if err != nil {
		return err
	}
	e.pass("topology", "poison")
	if s.database != "" {
		e.pass("orphans", "history")
	}
	if s.database == "" || s.amqp == "" {
		return nil
	}
	relay, err := s.Relay(ctx)
	if err != nil {
		return err
	}
	if relay.Lag > e.maxLag {
		e.problem("relay", "", "%s unsent, the oldest for %s; start an app of this store, or see its log", count(relay.Backlog, "event"), relay.Lag.Round(time.Second))
	}
	e.pass("relay")
	return nil
}

func (e *examination) checkSubscription(s framework.Status, topology framework.Topology) {
	for _, difference := range topology.Differences {
		e.problem("topology", s.Queue, "%s", difference)
	}
	if s.Orphaned != "" {
		e.orphan(s, s.Orphaned)
	}
	if s.Poisoned > 0 {
		e.problem("poison", s.Queue, "%s; see millrace poison list %s", count(s.Poisoned, "message"), s.Queue)
	}
	if s.Waiting != "" {
		e.problem("history", s.Queue, "it is waiting: %s", s.Waiting)
	}
	if s.RebuildError != "" {
		e.problem("history", s.Queue, "its rebuild did not begin: %s", secret.NewMask().Text(s.RebuildError))
	}
}

func (e *examination) orphan(s framework.Status, why string) {
	e.problem("orphans", s.Queue, "%s, and it has %s waiting; run it, or use millrace subscriptions rename or remove", why, count(s.Backlog, "message"))
}

// checkCode compares the store with what an app declares. Another app's subscriptions are not its concern.
func (e *examination) checkCode(ctx context.Context, all []framework.Status) error {
	app, err := e.app.Describe(ctx)
	if err != nil {
		return err
	}
	for _, s := range all {
		declared := slices.ContainsFunc(app.Subscriptions, func(sub catalog.Subscription) bool { return sub.Queue == s.Queue })
		if !declared && s.Orphaned == "" && s.App == app.Name {
			e.orphan(s, "the code of "+app.Name+" no longer has it")
		}
	}
	for _, sub := range app.Subscriptions {
		switch at := slices.IndexFunc(all, func(s framework.Status) bool { return s.Queue == sub.Queue }); {
		case at < 0:
			e.problem("topology", sub.Queue, "the code has it and the store does not; rename its predecessor, start the app, or run millrace topology apply")
		case all[at].Ordered != sub.Ordered || all[at].Partitions != sub.Partitions:
			e.problem("topology", sub.Queue, "it is %s in the code, and %s in the store", traitsOf(sub),
				traitsOf(catalog.Subscription{Ordered: all[at].Ordered, Partitions: all[at].Partitions, Projection: all[at].Projection}))
		}
	}
	return nil
}

// checkStrangers reports the queues that Millrace has made, that nobody consumes and that the
// store does not know. It tells Millrace's by their poison queues.
func (e *examination) checkStrangers(ctx context.Context, management, amqpURL string, known []string) error {
	queues, err := listQueues(ctx, management, amqpURL)
	has := map[string]bool{}
	for _, q := range queues {
		has[q.Name] = true
	}
	for _, q := range queues {
		switch {
		case q.Name == "millrace.orphans" && q.Messages > 0:
			e.problem("orphans", q.Name, "it has %s whose queue was gone when their retry fell due", count(q.Messages, "message"))
		case has[q.Name+".poison"] && q.Consumers == 0 && !slices.Contains(known, q.Name):
			e.problem("orphans", q.Name, "it has %s and no consumer, and this store does not know it; "+
				"unless another service has it, delete it and its poison queue on the broker", count(q.Messages, "message"))
		}
	}
	return err
}
