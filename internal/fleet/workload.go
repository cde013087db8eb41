package fleet

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// An object has the parts of any manifest that lead to a pod's spec.
type object struct {
	Kind     string                `json:"kind"`
	Metadata struct{ Name string } `json:"metadata"`
	Items    []json.RawMessage     `json:"items"`
	Spec     json.RawMessage       `json:"spec"`
	// A PodTemplate has its template at the top.
	Template json.RawMessage `json:"template"`
}

// A placement is the scheduling part of a pod's spec, written alone.
type placement struct {
	NodeSelector map[string]string    `json:"nodeSelector"`
	NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity"`
	Affinity     *corev1.Affinity     `json:"affinity"`
	Tolerations  []corev1.Toleration  `json:"tolerations"`
}

// ReadWorkload returns the pod that the one workload in a YAML or JSON
// manifest would give, with the defaults that decide where it can run.
func ReadWorkload(text []byte) (*corev1.Pod, error) {
	var pods []*corev1.Pod
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err == nil {
			pods, err = appendPods(pods, document)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(pods) == 0 {
		return nil, errors.New("found no Pod, workload with a pod template, or placement")
	}
	if len(pods) > 1 {
		var names []string
		for _, pod := range pods {
			names = append(names, pod.Name)
		}
		return nil, fmt.Errorf("found %d workloads (%s); give one at a time", len(pods), strings.Join(names, ", "))
	}
	return pods[0], validatePlacement(&pods[0].Spec)
}

func appendPods(pods []*corev1.Pod, document []byte) (_ []*corev1.Pod, err error) {
	if string(document) == "null" {
		return pods, nil
	}
	var o object
	if err := json.Unmarshal(document, &o); err != nil {
		return nil, errors.New("this is not a Kubernetes object or a placement")
	}
	for _, item := range o.Items {
		if pods, err = appendPods(pods, item); err != nil {
			return nil, err
		}
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strings.TrimSuffix(o.Kind+"/"+o.Metadata.Name, "/")}}
	switch spec := o.podSpec(); {
	case o.Kind == "":
		var p placement
		if err := decodeStrictly(document, &p); err != nil {
			return nil, fmt.Errorf("%w; with no kind, a file has only nodeSelector, nodeAffinity and tolerations", err)
		}
		if p.NodeAffinity != nil && p.Affinity != nil {
			return nil, errors.New("give nodeAffinity or affinity, not both")
		} else if p.NodeAffinity != nil {
			p.Affinity = &corev1.Affinity{NodeAffinity: p.NodeAffinity}
		}
		pod.Name, pod.Spec = "the placement", corev1.PodSpec{NodeSelector: p.NodeSelector, Affinity: p.Affinity, Tolerations: p.Tolerations}
	case spec == nil:
		return pods, nil
	default:
		// A misspelt field would otherwise be a wrong answer.
		if err := decodeStrictly(spec, &pod.Spec); err != nil {
			return nil, fmt.Errorf("%s: %w", pod.Name, err)
		}
	}
	setDefaults(&pod.Spec, o.Kind)
	return append(pods, pod), nil
}

// podSpec follows template and jobTemplate, so it finds custom workloads' too.
func (o object) podSpec() json.RawMessage {
	if o.Kind == "Pod" {
		return o.Spec
	}
	var spec struct{ Template, JobTemplate json.RawMessage }
	var inner object
	if spec.Template = o.Template; o.Spec != nil && json.Unmarshal(o.Spec, &spec) != nil {
		return nil
	}
	if json.Unmarshal(spec.JobTemplate, &inner) == nil {
		return inner.podSpec()
	}
	var shape struct{ Containers json.RawMessage }
	if json.Unmarshal(spec.Template, &inner) != nil || json.Unmarshal(inner.Spec, &shape) != nil || shape.Containers == nil {
		return nil // a template of something else
	}
	return inner.Spec
}

func decodeStrictly[T any](data []byte, into *T) error {
	strict, err := strictjson.UnmarshalStrict(data, into)
	return errors.Join(append(strict, err)...)
}

// setDefaults does what the API server and the DaemonSet controller would.
func setDefaults(spec *corev1.PodSpec, kind string) {
	for _, containers := range [][]corev1.Container{spec.Containers, spec.InitContainers} {
		for i := range containers {
			requestLimits(&containers[i].Resources)
		}
	}
	if spec.Resources != nil && !slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return len(c.Resources.Requests) > 0 }) {
		requestLimits(spec.Resources)
	}
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	if kind == "DaemonSet" {
		tolerate(corev1.TaintEffectNoSchedule,
			corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
		if spec.HostNetwork {
			tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
		}
	}
}

func requestLimits(r *corev1.ResourceRequirements) {
	if r.Requests == nil {
		r.Requests = corev1.ResourceList{}
	}
	for name, limit := range r.Limits {
		if _, ok := r.Requests[name]; !ok {
			r.Requests[name] = limit
		}
	}
}

// validatePlacement refuses what the matchers would take for a plain "no".
func validatePlacement(spec *corev1.PodSpec) error {
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	operators := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	for _, t := range spec.Tolerations {
		if !slices.Contains(effects, t.Effect) {
			return fmt.Errorf("toleration of %q: effect %q is not one of %v", t.Key, t.Effect, effects[1:])
		}
		if !slices.Contains(operators, t.Operator) {
			return fmt.Errorf("toleration of %q: operator %q is not one of %v", t.Key, t.Operator, operators[1:])
		}
	}
	if required := requiredAffinity(spec); required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return fmt.Errorf("node affinity: %w", err)
		}
	}
	return nil
}

func requiredAffinity(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
