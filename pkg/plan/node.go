package plan

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/pkg/taint"
)

// messageInterval is how often a condition is written for its message alone.
// It is measured from the heartbeat time on the Node, so it outlives a restart.
const messageInterval = 5 * time.Minute

// Value returns k's value on node, and whether it is there.
func (k Key) Value(node *corev1.Node) (string, bool) {
	switch k.Kind {
	case Label:
		value, ok := node.Labels[k.Name]
		return value, ok
	case Annotation:
		value, ok := node.Annotations[k.Name]
		return value, ok
	case Taint:
		t, ok := taint.Find(node.Spec.Taints, k.taint(""))
		return t.Value, ok
	case Condition:
		if i := k.conditionIndex(node); i >= 0 {
			return string(node.Status.Conditions[i].Status), true
		}
	case Resource:
		for _, list := range resourceLists(node) {
			if q, ok := (*list)[corev1.ResourceName(k.Name)]; ok {
				return q.String(), true
			}
		}
	case Field:
		text := infoText(node.Status.NodeInfo)
		if k == addressesField {
			text = addressesText(node.Status.Addresses)
		}
		return text, text != ""
	}
	return "", false
}

// ConditionOf returns one of node's conditions, or the zero one.
func ConditionOf(node *corev1.Node, name string) corev1.NodeCondition {
	if i := (Key{Condition, name}).conditionIndex(node); i >= 0 {
		return node.Status.Conditions[i]
	}
	return corev1.NodeCondition{}
}

// sameValue reports whether two values of k mean the same.
func (k Key) sameValue(a, b string) bool {
	if k.Kind != Resource {
		return a == b
	}
	x, okX := quantity(a)
	y, okY := quantity(b)
	return okX && okY && x.Equal(y)
}

// matches reports whether k, which is on node with the given value, needs no write.
func (k Key) matches(node *corev1.Node, value string, d *Desired, want Want, now time.Time) bool {
	switch {
	case k.Kind == Condition:
		c := node.Status.Conditions[k.conditionIndex(node)]
		recent := now.Sub(c.LastHeartbeatTime.Time).Abs() < messageInterval
		return value == want.Value && c.Reason == want.Reason && (c.Message == want.Message || recent)
	case k.Kind == Resource:
		q, valid := quantity(want.Value)
		for _, list := range resourceLists(node) {
			if have, ok := (*list)[corev1.ResourceName(k.Name)]; !ok || !have.Equal(q) {
				return false
			}
		}
		return valid
	case k == addressesField:
		return slices.Equal(node.Status.Addresses, d.addresses)
	}
	return value == want.Value
}

// set needs a want that has passed Validate.
func (k Key) set(node *corev1.Node, d *Desired, now time.Time) {
	want, _ := d.want(k)
	switch k.Kind {
	case Label:
		put(&node.Labels, k.Name, want.Value)
	case Annotation:
		put(&node.Annotations, k.Name, want.Value)
	case Taint:
		t := k.taint(want.Value)
		t.TimeAdded = &metav1.Time{Time: now}
		node.Spec.Taints = taint.Set(node.Spec.Taints, t)
	case Condition:
		k.setCondition(node, want, metav1.NewTime(now))
	case Resource:
		q, _ := quantity(want.Value)
		for _, list := range resourceLists(node) {
			put(list, corev1.ResourceName(k.Name), q)
		}
	case Field:
		if k == addressesField {
			node.Status.Addresses = d.addresses
		} else {
			node.Status.NodeInfo = d.info
		}
	}
}

func (k Key) setCondition(node *corev1.Node, want Want, now metav1.Time) {
	c := corev1.NodeCondition{
		Type: corev1.NodeConditionType(k.Name), Status: corev1.ConditionStatus(want.Value),
		Reason: want.Reason, Message: want.Message,
		LastHeartbeatTime: now, LastTransitionTime: now,
	}
	if !want.Since.IsZero() {
		c.LastTransitionTime = metav1.NewTime(want.Since).Rfc3339Copy()
	}
	list := &node.Status.Conditions
	switch i := k.conditionIndex(node); {
	case i >= 0:
		if (*list)[i].Status == c.Status {
			c.LastTransitionTime = (*list)[i].LastTransitionTime
		}
		(*list)[i] = c
	case k == Ready:
		*list = slices.Insert(*list, 0, c)
	default:
		*list = append(*list, c)
	}
}

func (k Key) remove(node *corev1.Node) {
	switch k.Kind {
	case Label:
		delete(node.Labels, k.Name)
	case Annotation:
		delete(node.Annotations, k.Name)
	case Taint:
		node.Spec.Taints = taint.Remove(node.Spec.Taints, k.taint(""))
	case Condition:
		node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, k.isCondition)
	case Resource:
		for _, list := range resourceLists(node) {
			delete(*list, corev1.ResourceName(k.Name))
		}
	}
}

func (k Key) isCondition(c corev1.NodeCondition) bool { return string(c.Type) == k.Name }

func (k Key) conditionIndex(node *corev1.Node) int {
	return slices.IndexFunc(node.Status.Conditions, k.isCondition)
}

func resourceLists(node *corev1.Node) [2]*corev1.ResourceList {
	return [2]*corev1.ResourceList{&node.Status.Capacity, &node.Status.Allocatable}
}

func put[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

func addressesText(addresses []corev1.NodeAddress) string {
	var parts []string
	for _, a := range addresses {
		parts = append(parts, a.Address)
	}
	return strings.Join(parts, ", ")
}

func infoText(info corev1.NodeSystemInfo) string {
	parts := []string{
		info.OperatingSystem, info.Architecture, info.OSImage, info.KernelVersion, info.MachineID, info.BootID,
	}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ", ")
}
