package fleet

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/sorting"
)

// A Fault is one line of a fleet's history.
type Fault struct {
	Node     string    `json:"node"`
	Instance string    `json:"instance,omitempty"`
	Check    string    `json:"check"`
	Reason   string    `json:"reason,omitempty"`
	Output   string    `json:"output,omitempty"`
	Boot     string    `json:"boot,omitempty"`
	Began    time.Time `json:"began"`
	// Ended and How are empty while it is open, and Seconds is then how long it has lasted so far.
	Ended    time.Time     `json:"ended,omitzero"`
	Seconds  int64         `json:"seconds"`
	How      health.Ending `json:"how,omitempty"`
	By       string        `json:"by,omitempty"`
	Silenced bool          `json:"silenced,omitempty"`
	// Held is set on a check's last fault, if its taint now waits for a return.
	Held bool `json:"held,omitempty"`

	group string
}

// A History collects the faults that were open at any time From one time to Now.
type History struct {
	From, Now time.Time
	// By is what to count by: "node", "check" or a label's key.
	By string

	// Labelled is set if any Node has By as a label.
	Labelled bool

	faults []Fault
}

// History returns the faults of the last span of time, or all if that is 0.
func (s Snapshot) History(span time.Duration, by string) (*History, error) {
	h := &History{Now: s.Taken, By: by}
	if span > 0 {
		h.From = s.Taken.Add(-span)
	}
	return h, s.Hosts(func(host Host) { h.Add(host.Node) })
}

// Add takes a Node's faults.
func (h *History) Add(node *corev1.Node) {
	h.Labelled = h.Labelled || metav1.HasLabel(node.ObjectMeta, h.By)
	for instance, memory := range health.Memories(node) {
		seen := map[string]bool{}
		for _, f := range slices.Backward(slices.Concat(memory.History, memory.OpenFaults())) {
			end := cmp.Or(f.Ended, h.Now)
			// An agent that is down has not dropped its old faults.
			if end.Before(h.From) || h.Now.Sub(end) > health.HistoryAge {
				continue
			}
			groups := map[string]string{"node": node.Name, "check": f.Check}
			h.faults = append(h.faults, Fault{
				Node: node.Name, Instance: instance, Check: f.Check, Reason: f.Reason, Output: f.Message, Boot: f.Boot,
				Began: f.Since, Ended: f.Ended, Seconds: int64(max(end.Sub(f.Since), 0).Seconds()), How: f.How, By: f.By, Silenced: f.Silenced,
				Held: !seen[f.Check] && memory.Checks[f.Check].Held != "", group: cmp.Or(groups[h.By], node.Labels[h.By]),
			})
			seen[f.Check] = true
		}
	}
}

// Faults returns them newest first.
func (h *History) Faults() []Fault {
	faults := append([]Fault{}, h.faults...)
	sorting.Sort(faults, func(a, b Fault) int {
		return cmp.Or(b.Began.Compare(a.Began), strings.Compare(a.Node, b.Node), strings.Compare(a.Check, b.Check))
	})
	return faults
}

// A Toll is what faults have cost one group.
type Toll struct {
	Group  string `json:"group"`
	Faults int    `json:"faults"`
	Open   int    `json:"open"`
	Nodes  int    `json:"nodes"`
	// Hours adds up the time for which each Node had any fault of the group.
	Hours  float64   `json:"hours"`
	Latest time.Time `json:"latest"`
}

// Tolls returns the groups that have had faults, the one with most first.
func (h *History) Tolls() []Toll {
	type groupNode struct{ group, node string }
	tolls, countedTo := map[string]Toll{}, map[groupNode]time.Time{}
	for _, f := range slices.Backward(h.Faults()) {
		toll, at := tolls[f.group], groupNode{f.group, f.Node}
		toll.Group, toll.Latest = f.group, f.Began
		toll.Faults++
		if f.Ended.IsZero() {
			toll.Open++
		}
		counted, seen := countedTo[at]
		if !seen {
			toll.Nodes++
		}
		start := latest(f.Began, h.From, counted)
		countedTo[at] = latest(start, cmp.Or(f.Ended, h.Now))
		toll.Hours += countedTo[at].Sub(start).Hours()
		tolls[f.group] = toll
	}
	sorted := slices.AppendSeq([]Toll{}, maps.Values(tolls))
	for i := range sorted {
		sorted[i].Hours = math.Round(sorted[i].Hours*100) / 100
	}
	sorting.Sort(sorted, func(a, b Toll) int {
		return cmp.Or(b.Faults-a.Faults, cmp.Compare(b.Hours, a.Hours), strings.Compare(a.Group, b.Group))
	})
	return sorted
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
