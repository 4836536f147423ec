package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

func printTable(out io.Writer, w workload, results []result) {
	fmt.Fprintf(out, "%s: %s\n", w.name, w.about)
	for i, r := range results {
		fmt.Fprintf(out, "  %-28s %9v %s  (%v to %v)", r.name, r.round(median(r.figures)), r.unit, r.round(slices.Min(r.figures)), r.round(slices.Max(r.figures)))
		if i > 0 && w.compares() {
			fmt.Fprintf(out, "  ratio %.2f", results[0].ratio(r))
		}
		if r.heap > 0 {
			fmt.Fprintf(out, "  live heap %.1f MB", float64(r.heap)/1e6)
		}
		if r.resident > 0 {
			fmt.Fprintf(out, "  resident %.0f MB", float64(r.resident)/1e6)
		} else if w.sides[i].events > 1 && r.cpu.bench > 0 {
			fmt.Fprintf(out, "  [%s]", r.cpu)
		}
		fmt.Fprintln(out)
	}
}

// printJSON names the comparison with the first peer after the workload, and the
// others workload/peer.
func printJSON(out io.Writer, w workload, results []result) {
	for i := 1; i < len(results) && w.compares(); i++ {
		ours, peer := results[0], results[i]
		line := struct {
			Workload string  `json:"workload"`
			Millrace float64 `json:"millrace"`
			Peer     float64 `json:"peer"`
			Ratio    float64 `json:"ratio"`
		}{w.name, ours.round(median(ours.figures)), peer.round(median(peer.figures)), ours.ratio(peer)}
		if i > 1 {
			line.Workload += "/" + peer.name
		}
		_ = json.NewEncoder(out).Encode(line) // as with Fprintf, a closed pipe needs no report
	}
}
