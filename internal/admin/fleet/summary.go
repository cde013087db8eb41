package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/sorting"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/pkg/register"
)

// A Summary is one Node's line in the fleet's overview.
type Summary struct {
	Name     string `json:"name"`
	Hostname string `json:"hostname"`
	// Ready is the condition's status. Reporter is "kubelet", "muster" or empty.
	Ready    string   `json:"ready"`
	Reporter string   `json:"reporter"`
	OS       string   `json:"os"`
	Taints   []string `json:"taints"`
	// Waiting has those of Failing whose taint a budget keeps off.
	Failing     []string `json:"failingChecks"`
	Waiting     []string `json:"waitingChecks"`
	ClosedGates []string `json:"closedGates"`
	// Slots is nil if they could not be listed.
	Slots      []string          `json:"slots"`
	Attributes map[string]string `json:"attributes"`
	// RecordError is why checks and gates may be missing.
	RecordError string `json:"recordError,omitempty"`

	// SlotGroups names the group of each slot that has one.
	SlotGroups map[string]string `json:"slotGroups,omitempty"`
	Agents     []Agent           `json:"agents"`
	Pause      *orders.Order     `json:"pause,omitempty"`
	// Silences are by check.
	Silences map[string]orders.Order `json:"silences,omitempty"`
	// Ignored says what is wrong with each malformed pause, silence or clear.
	Ignored []string `json:"ignoredAnnotations,omitempty"`

	// Unknown has the checks that cannot tell.
	Unknown []string `json:"unknownChecks"`
	// Held has the checks whose taints stay until a return.
	Held []string `json:"heldChecks"`
	// Out is set while the Node is out for repair.
	Out *orders.Order `json:"out,omitempty"`
	// Problems has the worst first.
	Problems []Problem `json:"problems"`

	// Group is its value of [Overview.By], and FullSlots has more of each of Slots.
	Group     string        `json:"-"`
	FullSlots []budget.Slot `json:"-"`
}

// Silenced reports whether a person keeps a check's taint off. On a paused Node
// a silence has yet to lift it.
func (s Summary) Silenced(check string) bool {
	_, silenced := s.Silences[check]
	return silenced && s.Pause == nil
}

// An Overview says how to summarize a fleet.
type Overview struct {
	AttributePrefix string
	// By is a label to group the Nodes by, if any.
	By string
	// Failing, if set, keeps only the Nodes where this check is failing.
	Failing *string
}

// Summarize describes each host, in name order.
func (s Snapshot) Summarize(o Overview) ([]Summary, error) {
	var (
		summaries = []Summary{}
		// Those that are left out, to tell a check that passes from one that is misspelt.
		others  []*corev1.Node
		reports = Reports{}
	)
	err := s.Hosts(func(host Host) {
		if summary := o.summarize(host, s.Taken); o.Failing == nil || slices.Contains(summary.Failing, *o.Failing) {
			summaries = append(summaries, summary)
		} else {
			others, reports[host.Node.Name] = append(others, host.Node), host.Reports
		}
	})
	if err != nil {
		return nil, err
	}
	if o.Failing != nil && len(summaries) == 0 {
		if err := reports.KnownCheck(others, *o.Failing); err != nil {
			return nil, fmt.Errorf("--failing: %w", err)
		}
	}
	sorting.Sort(summaries, func(a, b Summary) int { return strings.Compare(a.Name, b.Name) })
	return summaries, nil
}

func (o Overview) summarize(host Host, now time.Time) Summary {
	node := host.Node
	given := orders.Read(node, now)
	records := readRecords(node)
	checks := health.Summarize(records.each)
	ready, _ := plan.Ready.Value(node)
	s := Summary{
		Name: node.Name, Hostname: cmp.Or(node.Labels[corev1.LabelHostname], node.Name),
		Ready: cmp.Or(ready, string(corev1.ConditionUnknown)), OS: operatingSystem(node), Taints: []string{},
		Failing: checks.Failing, Waiting: checks.Waiting, ClosedGates: checks.ClosedGates,
		Attributes: map[string]string{}, SlotGroups: map[string]string{},
		Agents: agentsOf(host.Reports, now), Pause: given.Pause, Silences: given.Silences, Ignored: given.Malformed,
		Unknown: unknownChecks(host.Reports, now), Held: heldChecks(node), Group: node.Labels[o.By], FullSlots: host.Slots,
	}
	if records.err != nil {
		s.RecordError = records.err.Error()
	}
	if register.KubeletReported(node) {
		s.Reporter = "kubelet"
	} else if len(plan.Instances(node)) > 0 || slices.ContainsFunc(node.Status.Conditions, musterReady) {
		s.Reporter = "muster"
	}
	for _, t := range node.Spec.Taints {
		s.Taints = append(s.Taints, t.ToString())
	}
	if orders.IsOut(node) {
		s.Out = cmp.Or(given.Out, &orders.Order{})
	}
	if host.Slots != nil {
		s.Slots = []string{}
	}
	for _, slot := range host.Slots {
		s.Slots = append(s.Slots, slot.Name)
		if slot.Group != "" {
			s.SlotGroups[slot.Name] = slot.Group
		}
	}
	for key, value := range node.Labels {
		if name, ok := strings.CutPrefix(key, o.AttributePrefix); ok {
			s.Attributes[name] = value
		}
	}
	s.Problems = s.problems(host)
	return s
}

func heldChecks(node *corev1.Node) []string {
	names := []string{}
	for _, memory := range health.Memories(node) {
		names = append(names, memory.Held()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// unknownChecks leaves out what a silent agent once said, and checks on trial.
func unknownChecks(reports []*report.Stored, now time.Time) []string {
	names := []string{}
	for _, r := range reports {
		for _, c := range r.Checks {
			if c.State == check.Unknown && !c.Trial && !r.Stale(now) {
				names = append(names, c.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func musterReady(c corev1.NodeCondition) bool { return c.Reason == register.ReadyReason }

var windowsReleases = map[string]string{"17763": "ltsc2019", "20348": "ltsc2022", "26100": "ltsc2025"}

func operatingSystem(node *corev1.Node) string {
	info := node.Status.NodeInfo
	os := cmp.Or(info.OperatingSystem, node.Labels[corev1.LabelOSStable])
	// A Windows kernel's version is major.minor.build.revision.
	parts := strings.Split(cmp.Or(info.KernelVersion, node.Labels[corev1.LabelWindowsBuild]), ".")
	if os != string(corev1.Windows) || len(parts) < 3 {
		return os
	}
	return os + " " + cmp.Or(windowsReleases[parts[2]], parts[2])
}

// records is what all the instances on a Node remember.
type records struct {
	keys map[plan.Key]string
	each []plan.Record
	err  error
}

func readRecords(node *corev1.Node) records {
	all := records{keys: map[plan.Key]string{}}
	for _, instance := range plan.Instances(node) {
		record, err := plan.ReadRecord(node, instance)
		maps.Copy(all.keys, record.Keys)
		all.each, all.err = append(all.each, record), cmp.Or(all.err, err)
	}
	return all
}

// Owners returns the source of each key that an agent owns on node.
func Owners(node *corev1.Node) map[plan.Key]string { return readRecords(node).keys }
