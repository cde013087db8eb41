package register

import (
	"cmp"
	"net/netip"
	"runtime"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/plan"
)

// Reasons of a standalone Node's Ready condition.
const (
	// ReadyReason is given while it is True.
	ReadyReason = "MusterReady"
	// AwaitingKubeletReason is given while [Machine.AwaitKubelet] keeps it False.
	AwaitingKubeletReason = "MusterAwaitingKubelet"
)

const source = "standalone"

// A Machine is what a Node with no kubelet says about its host.
type Machine struct {
	// Name is the Node's name; see [NodeName].
	Name string
	IPs  []netip.Addr
	// Info is the system info. An empty field keeps the Node's value, and
	// KubeletVersion is never written.
	Info corev1.NodeSystemInfo
	// Capacity has the core resources. Without "pods", no pod is scheduled.
	Capacity corev1.ResourceList
	// Taints are set when the Node is created, and then left alone.
	Taints []corev1.Taint
	// AwaitKubelet keeps Ready False until a kubelet reports. kubeadm join
	// refuses the name of a Node that is Ready.
	AwaitKubelet bool
}

// AddTo adds to d what a standalone Node has in place of a kubelet's
// report. What d already says about a key stands, so a caller may hold Ready
// or make it False. Only AwaitKubelet overrules it.
func (m Machine) AddTo(d *plan.Desired, node *corev1.Node) {
	offer := func(kind plan.Kind, name string, want plan.Want) {
		key := plan.Key{Kind: kind, Name: name}
		if _, ok := d.Keys[key]; !ok {
			want.Source, want.Why = source, source
			d.Set(key, want)
		}
	}
	info := m.info(node.Status.NodeInfo)
	d.SetSystemInfo(m.addresses(node), info, source)
	offer(plan.Label, corev1.LabelHostname, plan.Want{Value: plan.LabelSafe(m.Name)})
	offer(plan.Label, corev1.LabelOSStable, plan.Want{Value: info.OperatingSystem})
	offer(plan.Label, corev1.LabelArchStable, plan.Want{Value: info.Architecture})
	// With no kube-proxy here, a load balancer would send traffic to nothing.
	offer(plan.Label, corev1.LabelNodeExcludeBalancers, plan.Want{})
	if node.Labels[StandaloneLabel] != "" {
		MarkStandalone(d)
	}
	if m.AwaitKubelet {
		d.Set(plan.Ready, plan.Want{
			Value: string(corev1.ConditionFalse), Reason: AwaitingKubeletReason, Message: "muster registered this machine, and awaits its kubelet",
			Source: source, Why: "awaiting a kubelet",
		})
	}
	offer(plan.Condition, plan.Ready.Name, plan.Want{
		Value: string(corev1.ConditionTrue), Reason: ReadyReason, Message: "muster is reporting for this machine",
	})
	if node.UID == "" {
		offer(plan.Annotation, plan.AttachDetach.Name, plan.Want{Value: "true"})
	}
	for name, q := range m.Capacity {
		offer(plan.Resource, string(name), plan.Want{Value: q.String()})
	}
	offer(plan.Resource, string(corev1.ResourcePods), plan.Want{State: plan.Absent})
	offer(plan.Resource, string(corev1.ResourceEphemeralStorage), plan.Want{State: plan.Absent})

	// A lapsed heartbeat leaves the pressure conditions Unknown for ever.
	for _, c := range node.Status.Conditions {
		if (plan.Key{Kind: plan.Condition, Name: string(c.Type)}).KubeletOwned() && c.Status == corev1.ConditionUnknown {
			offer(plan.Condition, string(c.Type), plan.Want{State: plan.Absent})
		}
	}
}

func (m Machine) info(have corev1.NodeSystemInfo) corev1.NodeSystemInfo {
	have.OperatingSystem = cmp.Or(m.Info.OperatingSystem, runtime.GOOS)
	have.Architecture = cmp.Or(m.Info.Architecture, runtime.GOARCH)
	have.OSImage = cmp.Or(m.Info.OSImage, have.OSImage)
	have.KernelVersion = cmp.Or(m.Info.KernelVersion, have.KernelVersion)
	have.MachineID = cmp.Or(m.Info.MachineID, have.MachineID)
	have.BootID = cmp.Or(m.Info.BootID, have.BootID)
	return have
}

// addresses replaces the types of address that m knows, and keeps the others.
func (m Machine) addresses(node *corev1.Node) []corev1.NodeAddress {
	var list []corev1.NodeAddress
	for _, ip := range m.IPs {
		list = append(list, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip.String()})
	}
	for _, a := range node.Status.Addresses {
		if a.Type != corev1.NodeHostName && (a.Type != corev1.NodeInternalIP || len(m.IPs) == 0) {
			list = append(list, a)
		}
	}
	return append(list, corev1.NodeAddress{Type: corev1.NodeHostName, Address: m.Name})
}

// identity tells this machine from another of the same name. The address is
// part of it because cloned machines share a machine ID.
func (m Machine) identity() string {
	id := cmp.Or(m.Info.MachineID, m.Name) + "@"
	if len(m.IPs) > 0 {
		id += m.IPs[0].String()
	}
	return id
}
