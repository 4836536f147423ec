package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// cpu is processor time in seconds, by who has used it.
type cpu struct{ bench, broker, postgres float64 }

// readCPU returns the time of this process and its servers so far. It is zero where there is no /proc.
func readCPU() (used cpu) {
	all, _ := procfs.AllProcs()
	children := map[int][]procfs.ProcStat{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil { // otherwise it has ended
			children[stat.PPID] = append(children[stat.PPID], stat)
			if stat.PID == os.Getpid() {
				used.bench = stat.CPUTime()
			}
		}
	}
	for family := children[os.Getpid()]; len(family) > 0; family = append(family[1:], children[family[0].PID]...) {
		switch stat := family[0]; {
		case strings.HasPrefix(stat.Comm, "beam"):
			used.broker += stat.CPUTime()
		case strings.HasPrefix(stat.Comm, "postgres"):
			used.postgres += stat.CPUTime() + float64(stat.CUTime+stat.CSTime)/100 // with the sessions that have ended
		}
	}
	return used
}

// plus returns c with a multiple of other added.
func (c cpu) plus(factor float64, other cpu) cpu {
	return cpu{c.bench + factor*other.bench, c.broker + factor*other.broker, c.postgres + factor*other.postgres}
}

func (c cpu) String() string {
	return fmt.Sprintf("%.0f µs in Go, %.0f in RabbitMQ, %.0f in PostgreSQL", 1e6*c.bench, 1e6*c.broker, 1e6*c.postgres)
}

// timeRun returns how long a process's threads have been on a core, to the nanosecond.
func timeRun(pid int) (total time.Duration, err error) {
	threads, err := procfs.AllThreads(pid)
	for i := 0; i < len(threads) && err == nil; i++ {
		var stat procfs.ProcSchedstat
		stat, err = threads[i].Schedstat()
		total += time.Duration(stat.RunningNanoseconds)
	}
	return total, err
}

// peakResident returns the most bytes that this process has had in memory, or zero.
func peakResident() uint64 {
	self, _ := procfs.Self()
	status, _ := self.NewStatus()
	return status.VmHWM
}
