package plan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/muster/muster/pkg/taint"
)

// Kind is the part of a Node that a key lives in.
type Kind string

// The kinds of key.
const (
	Label      Kind = "label"
	Annotation Kind = "annotation"
	Taint      Kind = "taint"
	Condition  Kind = "condition"
	Resource   Kind = "resource"
	// Field is a part of the status that is set whole; see [Desired.SetSystemInfo].
	Field Kind = "field"
)

// A Key names one thing on a Node. A taint's name is "key:Effect".
type Key struct {
	Kind Kind   `json:"kind"`
	Name string `json:"key"`
}

// Keys that Kubernetes gives a meaning to.
var (
	Ready        = Key{Condition, string(corev1.NodeReady)}
	AttachDetach = Key{Annotation, "volumes.kubernetes.io/controller-managed-attach-detach"}

	addressesField = Key{Field, "addresses"}
	infoField      = Key{Field, "nodeInfo"}
)

// TaintKey returns the key of t.
func TaintKey(t corev1.Taint) Key {
	return Key{Taint, t.Key + ":" + string(t.Effect)}
}

func (k Key) taint(value string) corev1.Taint {
	key, effect, _ := strings.Cut(k.Name, ":")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// Compare orders keys by kind, then name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Kind, other.Kind), cmp.Compare(k.Name, other.Name))
}

// InStatus reports whether k is written through the status subresource.
func (k Key) InStatus() bool {
	return k.Kind == Condition || k.Kind == Resource || k.Kind == Field
}

// KubeletOwned reports whether k is the kubelet's once a kubelet has reported.
// Until then it is written like any other key, but never recorded.
func (k Key) KubeletOwned() bool {
	switch k.Kind {
	case Label:
		return k.Name == corev1.LabelHostname || k.Name == corev1.LabelOSStable || k.Name == corev1.LabelArchStable
	case Condition:
		switch corev1.NodeConditionType(k.Name) {
		case corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure:
			return true
		}
	case Resource:
		return !strings.Contains(k.Name, "/")
	case Field:
		return true
	}
	return false
}

// unrecorded keys are written by the kubelet too, so nobody can own them.
func (k Key) unrecorded() bool { return k == AttachDetach || k.KubeletOwned() }

// reserved keys are never set or removed, whatever a record says.
func (k Key) reserved() bool {
	switch k.Kind {
	case Taint:
		return strings.HasPrefix(k.Name, "node.kubernetes.io/") || strings.HasPrefix(k.Name, "node.cloudprovider.kubernetes.io/")
	case Condition:
		return k.Name == string(corev1.NodeNetworkUnavailable)
	case Annotation:
		return strings.HasPrefix(k.Name, recordAnnotation)
	}
	return false
}

// Validate reports why k cannot be set to value.
func (k Key) Validate(value string) error {
	if k.reserved() {
		return errors.New("this key is reserved for the system; choose one under your own domain")
	}
	switch k.Kind {
	case Label:
		return cmp.Or(invalid("key", content.IsLabelKey(k.Name)), invalid("value", content.IsLabelValue(value)))
	case Annotation:
		return invalid("key", content.IsLabelKey(strings.ToLower(k.Name)))
	case Taint:
		return taint.Validate(k.taint(value))
	case Condition:
		if value != "True" && value != "False" && value != "Unknown" {
			return fmt.Errorf("status %q is not True, False or Unknown", value)
		}
		return invalid("type", content.IsLabelKey(k.Name))
	case Resource:
		return k.validateResource(value)
	}
	if k != addressesField && k != infoField {
		return fmt.Errorf("unknown kind %q", k.Kind)
	}
	return nil
}

func (k Key) validateResource(value string) error {
	q, ok := quantity(value)
	if !ok {
		return fmt.Errorf("%q is not a quantity of zero or more", value)
	}
	if strings.Contains(k.Name, corev1.ResourceDefaultNamespacePrefix) && !strings.Contains("."+k.Name, ".feature.node.kubernetes.io/") {
		return errors.New("an extended resource cannot be under kubernetes.io, except under feature.node.kubernetes.io")
	}
	if !k.KubeletOwned() && q.CmpInt64(q.Value()) != 0 {
		return fmt.Errorf("%q is not a whole number", value)
	}
	return invalid("name", content.IsLabelKey(k.Name))
}

// Arithmetic on such a quantity takes hours, and a serial number can look like one.
var hugeExponent = regexp.MustCompile(`[eE][-+]?[0-9]{3}`)

func quantity(text string) (resource.Quantity, bool) {
	if hugeExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil && q.Sign() >= 0
}

func invalid(what string, problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	problem, _, _ := strings.Cut(problems[0], " (e.g.") // the rest is a regular expression
	return fmt.Errorf("invalid %s: %s", what, problem)
}

var unsafeInLabel = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// LabelSafe makes a valid label value of any text: each run of other
// characters becomes "_", and the result is cut to 63 and its ends trimmed.
func LabelSafe(text string) string {
	const ends = "._-"
	text = strings.TrimLeft(unsafeInLabel.ReplaceAllLiteralString(text, "_"), ends)
	return strings.TrimRight(text[:min(len(text), content.LabelValueMaxLength)], ends)
}
