package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/cluster/budget"
	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/decide/health"
	"github.com/muster/muster/internal/model/orders"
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
}

// Slots returns the budget slots by Node.
func Slots(ctx context.Context, client *kube.Client, namespace string) (map[string][]budget.Slot, error) {
	slots, err := budget.List(ctx, client.Leases(namespace), "")
	if err != nil {
		return nil, err
	}
	byNode := map[string][]budget.Slot{}
	for _, slot := range slots {
		byNode[slot.Node] = append(byNode[slot.Node], slot)
	}
	return byNode, nil
}

// Summarize describes node. slots is what [Slots] returned.
func Summarize(node *corev1.Node, slots map[string][]budget.Slot, reports Reports, attributePrefix string, now time.Time) Summary {
	given := orders.Read(node, now)
	records := readRecords(node)
	checks := health.Summarize(records.each)
	ready, _ := plan.Ready.Value(node)
	s := Summary{
		Name: node.Name, Hostname: cmp.Or(node.Labels[corev1.LabelHostname], node.Name),
		Ready: cmp.Or(ready, string(corev1.ConditionUnknown)), OS: operatingSystem(node), Taints: []string{},
		Failing: checks.Failing, Waiting: checks.Waiting, ClosedGates: checks.ClosedGates,
		Attributes: map[string]string{}, SlotGroups: map[string]string{},
		Agents: agentsOf(reports.Of(node), now), Pause: given.Pause, Silences: given.Silences, Ignored: given.Malformed,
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
	if slots != nil {
		s.Slots = []string{}
	}
	for _, slot := range slots[node.Name] {
		s.Slots = append(s.Slots, slot.Name)
		if slot.Group != "" {
			s.SlotGroups[slot.Name] = slot.Group
		}
	}
	for key, value := range node.Labels {
		if name, ok := strings.CutPrefix(key, attributePrefix); ok {
			s.Attributes[name] = value
		}
	}
	return s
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
