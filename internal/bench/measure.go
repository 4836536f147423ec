package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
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

// widePrefix starts the name of a workload whose sides are different jobs, and so have no ratio.
const widePrefix = "wide-"

func (w workload) compares() bool {
	return !strings.HasPrefix(w.name, widePrefix) && len(w.sides) > 1 && w.sides[0].events > 1
}

// result holds the rounds of one side.
type result struct {
	name    string
	figures []float64
	// unit is perSecond, or that of a cost.
	unit string
	// heap and resident are the most bytes that a round saw, if it looked.
	heap, resident uint64
	cpu            cpu // the mean for an event
}

const perSecond = "a second"

func (r *result) add(s side, t *trial, rounds int) {
	figure, unit := float64(t.events)/t.elapsed.Seconds(), perSecond
	if t.unit != "" {
		figure, unit = t.cost, t.unit
	} else if s.events == 1 {
		figure, unit = 1000*t.elapsed.Seconds(), "ms"
	}
	r.name, r.figures, r.unit = s.name, append(r.figures, figure), unit
	r.heap, r.resident, r.cpu = max(r.heap, t.heap), max(r.resident, t.resident), r.cpu.plus(1/float64(t.events*rounds), t.cpu)
}

// round keeps the digits of a figure that mean something.
func (r *result) round(figure float64) float64 {
	if r.unit == perSecond {
		return math.Round(figure)
	}
	return math.Round(100*figure) / 100
}

// ratio is how many times better r is than its peer.
func (r *result) ratio(peer result) float64 {
	ratio := median(r.figures) / median(peer.figures)
	if r.unit != perSecond {
		ratio = 1 / ratio
	}
	return math.Round(100*ratio) / 100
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
func (p plan) measure(ctx context.Context, lab *lab, w workload) (results []result, err error) {
	lab.lasting, lab.programs = &trial{lab: lab}, map[string]string{}
	defer func() { err = errors.Join(err, lab.lasting.end()) }()
	results = make([]result, len(w.sides))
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
			r.add(s, t, p.rounds)
		}
	}
	return results, nil
}
