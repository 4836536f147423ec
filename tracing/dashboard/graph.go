package dashboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/millrace/millrace/tracing/dashboard/internal/window"
)

// The graph has three columns of boxes: producers, topics and subscriptions.
const (
	rowHeight, boxHeight = 58, 46
	graphWidth           = 1000
)

type graph struct {
	Width, Height int
	Boxes         []box
	Edges         []edge
}

type box struct {
	X, Y, Width int
	Name, Note  string
	// Health has no text for a producer or a topic.
	Health health
	Link   string
}

// ViewHeight makes room for the columns' names.
func (g graph) ViewHeight() int { return g.Height + 22 }

// Label is as much of the name as fits.
func (b box) Label() string { return cut(b.Name, (b.Width-28-7*len(b.Health.Text))/8) }

type edge struct{ Path, Class string }

func (g *graph) connect(from, to box, counts window.Counts) {
	x1, y1, x2, y2 := from.X+from.Width, from.Y+boxHeight/2, to.X, to.Y+boxHeight/2
	e := edge{Path: fmt.Sprintf("M%d %dC%d %d %d %d %d %d", x1, y1, (x1+x2)/2, y1, (x1+x2)/2, y2, x2, y2)}
	if counts.Failed > 0 {
		e.Class = "failing"
	} else if counts.Done > 0 {
		e.Class = "flowing"
	}
	g.Edges = append(g.Edges, e)
}

// drawGraph joins the subscriptions that the stores know with the flows that spans show.
func drawGraph(subscriptions []subscription, flows map[window.Flow]window.Counts) graph {
	consumers := map[string]map[string]window.Counts{} // by topic and subscription
	producers := map[string]map[string]window.Counts{} // by service and topic
	add := func(to map[string]map[string]window.Counts, outer, inner string, counts window.Counts) {
		if to[outer] == nil {
			to[outer] = map[string]window.Counts{}
		}
		if sum := to[outer][inner]; inner != "" {
			to[outer][inner] = window.Counts{Done: sum.Done + counts.Done, Failed: sum.Failed + counts.Failed}
		}
	}
	known := map[string]subscription{}
	for _, sub := range subscriptions {
		known[sub.Topic+"."+sub.Name] = sub
		add(consumers, sub.Topic, sub.Name, window.Counts{})
	}
	published := map[string]float64{}
	for flow, counts := range flows {
		if add(consumers, flow.Topic, flow.Subscription, counts); flow.Subscription == "" {
			add(producers, cmp.Or(flow.Service, "unknown"), flow.Topic, window.Counts{Done: counts.Done})
			published[flow.Topic] += counts.Done
		}
	}

	g, topics := graph{Width: graphWidth}, map[string]box{}
	// The framework's own topics come last.
	for _, topic := range slices.SortedFunc(maps.Keys(consumers), func(a, b string) int {
		return cmp.Compare(strings.Replace(a, "millrace.", "~", 1), strings.Replace(b, "millrace.", "~", 1))
	}) {
		rows := max(len(consumers[topic]), 1)
		topics[topic] = box{X: 290, Y: g.Height + (rows-1)*rowHeight/2, Width: 250, Name: topic, Note: rate(published[topic]), Link: "/events"}
		g.Boxes = append(g.Boxes, topics[topic])
		for row, name := range slices.Sorted(maps.Keys(consumers[topic])) {
			b := subscriptionBox(known, topic+"."+name, consumers[topic][name])
			b.X, b.Y, b.Width, b.Name = 660, g.Height+row*rowHeight, graphWidth-660, name
			g.Boxes = append(g.Boxes, b)
			g.connect(topics[topic], b, consumers[topic][name])
		}
		g.Height += rows * rowHeight
	}
	g.Height = max(g.Height, len(producers)*rowHeight)
	for i, service := range slices.Sorted(maps.Keys(producers)) {
		b, sum := box{Y: g.Height*(2*i+1)/(2*len(producers)) - rowHeight/2, Width: 170, Name: service, Link: "/traces"}, 0.0
		for _, topic := range slices.Sorted(maps.Keys(producers[service])) {
			g.connect(b, topics[topic], producers[service][topic])
			sum += producers[service][topic].Done
		}
		b.Note = rate(sum)
		g.Boxes = append(g.Boxes, b)
	}
	return g
}

func subscriptionBox(known map[string]subscription, queue string, counts window.Counts) box {
	b := box{Note: rate(counts.Done), Link: link("/traces", "subscription", queue), Health: health{"idle", "seen in traces"}}
	if sub, ok := known[queue]; ok {
		b.Note, b.Link, b.Health = b.Note+" · backlog "+count(sub.Backlog), link("/subscriptions/"+sub.Queue), sub.Health()
	}
	if counts.Failed > 0 {
		b.Note += " · errors " + rate(counts.Failed)
	}
	return b
}
