// Command bench measures Millrace beside its peers, interleaved in one run, and
// prints the ratios. docs/performance.md describes the workloads.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"syscall"
)

func main() {
	drainIfAsked()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	quick := flag.Bool("quick", false, "a quarter of the events, three rounds and, without -run, only the workloads beside other code")
	asJSON := flag.Bool("json", false, "print one JSON object per comparison")
	only := flag.String("run", "", "only the workloads that match this regular expression")
	sides := flag.String("sides", "", "only the sides that match this regular expression, for profiling")
	rounds := flag.Int("rounds", 0, "rounds per side (default 5)")
	profile := flag.String("cpuprofile", "", "write a CPU profile to this file")
	allocations := flag.String("memprofile", "", "write a profile of the allocations to this file")
	flag.Parse()

	plan := plan{rounds: 5, scale: 1}
	if *quick {
		plan.rounds, plan.scale = 3, 0.25
	}
	if *rounds > 0 {
		plan.rounds = *rounds
	}
	workloadPattern, errWorkloads := regexp.Compile(*only)
	sidePattern, errSides := regexp.Compile(*sides)
	if err := errors.Join(errWorkloads, errSides); err != nil {
		return err
	}
	chosen := slices.Concat(workloads(), programWorkloads())
	if *quick && *only == "" {
		chosen = peerWorkloads()
	}
	chosen = slices.DeleteFunc(chosen, func(w workload) bool { return !workloadPattern.MatchString(w.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no workload matches %q", *only)
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	lab := &lab{}
	defer func() { err = errors.Join(err, lab.close()) }()
	report := printTable
	if *asJSON {
		report = printJSON
	}
	for _, w := range chosen {
		w.sides = slices.DeleteFunc(w.sides, func(s side) bool { return !sidePattern.MatchString(s.name) })
		if *asJSON && !w.compares() {
			continue
		}
		results, err := plan.measure(ctx, lab, w)
		if err != nil {
			return err
		}
		report(os.Stdout, w, results)
	}
	if *allocations == "" {
		return nil
	}
	file, err := os.Create(*allocations)
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup("allocs").WriteTo(file, 0), file.Close())
}

func peerWorkloads() []workload {
	return slices.Concat(pipelineWorkloads(), fanoutWorkloads(), []workload{embeddedWorkload()}, patternWorkloads())
}

// workloads are all that run inside this program.
func workloads() []workload {
	embedded, servers := stack{store: onSQLite}, stack{store: onPostgres, broker: true}
	return slices.Concat(peerWorkloads(), failingWorkloads(), poisonWorkloads(), storeWorkloads(onSQLite), storeWorkloads(onPostgres),
		tracingWorkloads(), []workload{
			pagesWorkload(onSQLite), pagesWorkload(onPostgres),
			shapeWorkload("embedded", embedded), shapeWorkload("servers", servers),
			drainWorkload("embedded", embedded), drainWorkload("servers", servers),
		})
}
