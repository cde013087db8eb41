package doctor

import (
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/pkg/taint"
)

const deadAnnotation = corev1.TaintsAnnotationKey

// deadTaints finds taints that are still in the annotation that once held them.
func deadTaints(nodes []*corev1.Node) (findings []Finding) {
	for _, node := range nodes {
		text, ok := node.Annotations[deadAnnotation]
		if !ok {
			continue
		}
		f := Finding{
			"old taints", Warning, node.Name + " has the annotation " + deadAnnotation + ", which has no effect",
			fmt.Sprintf("kubectl annotate node %s %s-", node.Name, deadAnnotation),
		}
		var taints []corev1.Taint
		_ = json.Unmarshal([]byte(text), &taints) // what is malformed can only be removed
		var missing []string
		for _, t := range taints {
			// Only a valid taint is safe to put in a command.
			if _, there := taint.Find(node.Spec.Taints, t); !there && taint.Validate(t) == nil {
				missing = append(missing, t.ToString())
			}
		}
		if len(missing) > 0 {
			f.Status, f.Fix = Problem, fmt.Sprintf("muster taint %s %s && %s", node.Name, strings.Join(missing, " "), f.Fix)
		}
		findings = append(findings, f)
	}
	if findings == nil {
		return []Finding{{"old taints", OK, "no Node has " + deadAnnotation, ""}}
	}
	return findings
}
