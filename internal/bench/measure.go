package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"time"
)

// workload is one job. Its first side is compared with each of the others.
type workload struct {
	name  string
	about string
	sides []side
}

// side is one way to do the job. It gives an error if its totals are wrong.
type side struct {
	name   string
	events int
	run    func(ctx context.Context, trial *trial) error
}

// isLatency reports whether the side times one request, which has no peer.
func (s side) isLatency() bool { return s.events == 1 }

// result holds the rounds of one side.
type result struct {
	name  string
	rates []float64 // events per second
	p99s  []float64 // in milliseconds, if the side is paced
	heap  uint64    // the most live bytes that a round saw, if it looked
	cpu   cpu       // the mean for an event
}

// figure is the median, in events per second or in milliseconds.
func (r result) figure() float64 {
	if r.p99s != nil {
		return math.Round(100*median(r.p99s)) / 100
	}
	return math.Round(median(r.rates))
}

// ratio is how many times better r is than its peer.
func (r result) ratio(peer result) float64 {
	if r.p99s != nil {
		return median(peer.p99s) / median(r.p99s)
	}
	return median(r.rates) / median(peer.rates)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type plan struct {
	rounds int
	scale  float64
}

// trialLimit ends a trial that has lost events and would wait for ever.
const trialLimit = 10 * time.Minute

// measure runs the sides in turn, starting each round with the next.
func (p plan) measure(ctx context.Context, lab *lab, w workload) ([]result, error) {
	results := make([]result, len(w.sides))
	for round := range p.rounds {
		for turn := range w.sides {
			i := (round + turn) % len(w.sides)
			s, r := w.sides[i], &results[i]
			t := &trial{lab: lab, smoke: p.scale < 0.01, events: max(int(float64(s.events)*p.scale), 1)}
			runtime.GC()
			limited, cancel := context.WithTimeout(ctx, trialLimit)
			err := t.run(limited, s.run)
			cancel()
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", w.name, s.name, err)
			}
			r.name, r.rates, r.heap = s.name, append(r.rates, float64(t.events)/t.elapsed.Seconds()), max(r.heap, t.heap)
			if r.cpu = r.cpu.plus(1/float64(t.events*p.rounds), t.cpu); t.pace != nil {
				r.p99s = append(r.p99s, t.p99.Seconds()*1000)
			}
		}
	}
	return results, nil
}

func printTable(out io.Writer, w workload, results []result) {
	fmt.Fprintf(out, "%s: %s\n", w.name, w.about)
	for i, r := range results {
		if r.p99s != nil {
			fmt.Fprintf(out, "  %-28s %8.1f ms  (%.1f to %.1f)", r.name, median(r.p99s), slices.Min(r.p99s), slices.Max(r.p99s))
		} else {
			fmt.Fprintf(out, "  %-28s %9.0f/s  (%.0f to %.0f)", r.name, median(r.rates), slices.Min(r.rates), slices.Max(r.rates))
		}
		if w.sides[i].isLatency() {
			fmt.Fprintf(out, "  %.0f ms, at worst %.0f ms\n", 1000/median(r.rates), 1000/slices.Min(r.rates))
			continue
		}
		if r.heap > 0 {
			fmt.Fprintf(out, "  live heap %.1f MB", float64(r.heap)/1e6)
		}
		if i > 0 {
			fmt.Fprintf(out, "  ratio %.2f", results[0].ratio(r))
		}
		fmt.Fprintf(out, "  [%s]\n", r.cpu)
	}
}

// printJSON names the comparison with the first peer after the workload, and the
// others workload/peer.
func printJSON(out io.Writer, w workload, results []result) {
	for i := 1; i < len(results) && !w.sides[i].isLatency(); i++ {
		line := struct {
			Workload string  `json:"workload"`
			Millrace float64 `json:"millrace"`
			Peer     float64 `json:"peer"`
			Ratio    float64 `json:"ratio"`
		}{w.name, results[0].figure(), results[i].figure(), math.Round(100*results[0].ratio(results[i])) / 100}
		if i > 1 {
			line.Workload += "/" + results[i].name
		}
		_ = json.NewEncoder(out).Encode(line) // as with Fprintf, a closed pipe needs no report
	}
}
