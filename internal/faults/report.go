package faults

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/millrace/millrace/internal/faults/check"
	"github.com/millrace/millrace/internal/faults/record"
	"github.com/millrace/millrace/internal/faults/roles"
)

// Report is the outcome of a run.
type Report struct {
	Config Config
	// Broker is RabbitMQ's version, or empty.
	Broker        string
	Struck        map[Kind]int
	Subscriptions []Activity
	Verdict       check.Verdict
	// Failure is why the run did not reach its end, or nil. Events that were still on
	// their way then count as lost.
	Failure error
	Took    time.Duration
}

// Activity is what one subscription went through.
type Activity struct {
	Name string
	// Runs counts the calls of a handler, and Failed the scripted failures among them.
	// Both leave out the attempts at sick messages.
	Runs, Failed, Effects int
	// Poisoned counts messages, and Behind those that were seen waiting for them.
	Poisoned int
	Behind   int64
}

func (r *run) report(ctx context.Context) (*Report, error) {
	records, err := r.evidence(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Config: r.Config, Struck: r.struck, Verdict: check.Judge(records)}
	if len(r.nodes) > 0 {
		report.Broker = r.nodes[0].Version()
	}
	for _, sub := range records.Subscriptions {
		activity := Activity{Name: sub.Name, Effects: len(sub.Effects), Poisoned: len(sub.Poisoned)}
		_, activity.Behind = r.nurse.poisoned(sub.Name)
		lines, err := r.records[sub.Name].From(0)
		if err != nil {
			return nil, err
		}
		for _, l := range lines {
			if l.What != roles.Sick {
				activity.Runs++
			}
			if l.What != roles.Sick && l.What != record.Handled {
				activity.Failed++
			}
		}
		report.Subscriptions = append(report.Subscriptions, activity)
	}
	return report, nil
}

// Passed reports whether the run reached its end with no violation.
func (r *Report) Passed() bool { return r.Failure == nil && r.Verdict.Passed() }

func (r *Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	c, v := r.Config, r.Verdict

	fmt.Fprintf(w, "Seed %d: %d events over %d keys, replicas: %d, partitions: %d, store: %s, transport: %s",
		c.Seed, c.Events, c.Keys, c.Replicas, c.Partitions, c.Store, c.Transport)
	if r.Broker != "" {
		fmt.Fprintf(w, " %s, nodes: %d", r.Broker, c.Nodes)
	}
	if c.Packed {
		fmt.Fprint(w, ", packed")
	}
	if c.Break != "" {
		fmt.Fprintf(w, ", broken on purpose: %s", c.Break)
	}
	fmt.Fprint(w, "\n\nFaults struck\n")
	for _, kind := range slices.Sorted(maps.Keys(r.Struck)) {
		fmt.Fprintf(w, "%d\t  %s\n", r.Struck[kind], kind)
	}
	fmt.Fprintf(w, "\nEvents\n%d\t  accepted\n%d\t  of unknown outcome, delivered\n%d\t  of unknown outcome, absent\n",
		v.Accepted, v.Appeared, v.Absent)

	fmt.Fprint(w, "\nsubscription\truns\tfailed\teffects\tallowed repeats\tpoisoned\theld behind them\t\n")
	for _, s := range r.Subscriptions {
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t\n", s.Name, s.Runs, s.Failed, s.Effects, v.Repeats[s.Name], s.Poisoned, s.Behind)
	}

	fmt.Fprint(w, "\nViolations\n")
	for _, kind := range check.Kinds() {
		fmt.Fprintf(w, "%d\t  %s\n", v.Violations[kind], kind)
		for _, example := range v.Examples[kind] {
			fmt.Fprintf(w, "\t    %q\n", example)
		}
	}
	w.Flush()

	if r.Failure != nil {
		fmt.Fprintf(&text, "\nThe run did not reach its end: %v\n", r.Failure)
	}
	outcome := "FAIL"
	if r.Passed() {
		outcome = "PASS"
	}
	fmt.Fprintf(&text, "\n%s in %s\n", outcome, r.Took.Round(100*time.Millisecond))
	return text.String()
}
