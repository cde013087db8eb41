package fit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	strictjson "sigs.k8s.io/json"
)

// A level is one of the objects that a built-in workload wraps its pod in.
type level struct {
	// fields are the names that it may have, and next the one that leads on.
	fields, next string
}

// levelsOf returns the way from a built-in kind down to its pod's metadata and
// spec, or nil for any other kind. These names stand in for the apps and batch
// types, which every node would otherwise carry. A test compares the two.
func levelsOf(kind string) []level {
	top := level{"apiVersion kind metadata spec status", "spec"}
	template := level{fields: "metadata spec"}
	job := level{"activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy manualSelector " +
		"maxFailedIndexes parallelism podFailurePolicy podReplacementPolicy scheduling selector successPolicy suspend template " +
		"ttlSecondsAfterFinished", "template"}
	controller := func(fields string) []level {
		return []level{top, {"minReadySeconds selector template " + fields, "template"}, template}
	}
	switch kind {
	case "Pod":
		return []level{{fields: top.fields}}
	case "PodTemplate":
		return []level{{"apiVersion kind metadata template", "template"}, template}
	case "ReplicaSet", "ReplicationController":
		return controller("replicas")
	case "Deployment":
		return controller("paused progressDeadlineSeconds replicas revisionHistoryLimit strategy")
	case "DaemonSet":
		return controller("revisionHistoryLimit updateStrategy")
	case "StatefulSet":
		return controller("ordinals persistentVolumeClaimRetentionPolicy podManagementPolicy replicas revisionHistoryLimit " +
			"serviceName updateStrategy volumeClaimTemplates")
	case "Job":
		return []level{top, job, template}
	case "CronJob":
		cron := level{"concurrencyPolicy failedJobsHistoryLimit jobTemplate schedule startingDeadlineSeconds " +
			"successfulJobsHistoryLimit suspend timeZone", "jobTemplate"}
		return []level{top, cron, {template.fields, "spec"}, job, template}
	}
	return nil
}

// readWorkload reports false for an object that asks for no pods.
func readWorkload(o object, kind string) (Workload, bool) {
	metadata := field[object](o, "metadata")
	w := Workload{
		Name:      strings.TrimSuffix(kind+"/"+field[string](metadata, "name"), "/"),
		Namespace: field[string](metadata, "namespace"),
		Pod:       &corev1.Pod{},
	}
	// A custom resource may share a built-in's kind, but its group has a dot.
	group, _, _ := strings.Cut(field[string](o, "apiVersion"), "/")
	if levels := levelsOf(kind); levels != nil && !strings.Contains(group, ".") {
		w.Err = readBuiltIn(o, levels, w.Pod)
	} else if template, path := findTemplate(o, ""); template != nil {
		// Its schema is not known here, so what is odd outside the pod's spec may be right.
		if err := errors.Join(unknownFields(template, path, "metadata spec"), readMetadata(template, path, w.Pod)); err != nil {
			w.Warnings = strings.Split(err.Error(), "\n")
		}
		w.Err = decodeStrictly(template["spec"], path+"spec.", &w.Pod.Spec)
	} else {
		return Workload{}, false
	}
	if w.Err == nil {
		w.Err = validatePlacement(&w.Pod.Spec)
	}
	if kind == "DaemonSet" {
		addDaemonSetTolerations(&w.Pod.Spec)
	}
	addClaimVolumes(&w.Pod.Spec, field[[]object](field[object](o, "spec"), "volumeClaimTemplates"))
	return w, true
}

// readBuiltIn names each unknown field on the way to the pod, and in it. A
// nodeSelector that is misspelt or one level too high would be a wrong answer.
func readBuiltIn(o object, levels []level, pod *corev1.Pod) error {
	var errs []error
	var path string
	for _, l := range levels {
		errs = append(errs, unknownFields(o, path, l.fields), readMetadata(o, path, pod))
		if l.next != "" {
			o, path = field[object](o, l.next), path+l.next+"."
		}
	}
	if field[object](o, "spec") == nil {
		return errors.Join(append(errs, fmt.Errorf("missing field %q", path+"spec"))...)
	}
	return errors.Join(append(errs, decodeStrictly(o["spec"], path+"spec.", &pod.Spec))...)
}

// findTemplate looks for a pod template where the built-in kinds have theirs.
func findTemplate(o object, path string) (object, string) {
	if spec := field[object](o, "spec"); spec != nil {
		o, path = spec, path+"spec."
	}
	if job := field[object](o, "jobTemplate"); job != nil {
		return findTemplate(job, path+"jobTemplate.")
	}
	template := field[object](o, "template")
	if field[object](template, "spec")["containers"] == nil {
		return nil, "" // none, or a template of something else
	}
	return template, path + "template."
}

// readMetadata gives pod the labels and annotations of o, in place of any that
// it had. Admission webhooks choose pods by them.
func readMetadata(o object, path string, pod *corev1.Pod) (err error) {
	var metadata metav1.ObjectMeta
	if data, ok := o["metadata"]; ok {
		err = decodeStrictly(data, path+"metadata.", &metadata)
	}
	pod.Labels, pod.Annotations = metadata.Labels, metadata.Annotations
	return err
}

func unknownFields(o object, path, known string) error {
	var errs []error
	names := strings.Fields(known)
	for _, name := range slices.Sorted(maps.Keys(o)) {
		if !slices.Contains(names, name) {
			errs = append(errs, fmt.Errorf("unknown field %q", path+name))
		}
	}
	return errors.Join(errs...)
}

// decodeStrictly names unknown fields by their whole path, as the API server does.
func decodeStrictly[T any](data []byte, path string, into *T) error {
	unknown, err := strictjson.UnmarshalStrict(data, into)
	for _, each := range unknown {
		if fieldErr, ok := errors.AsType[strictjson.FieldError](each); ok {
			fieldErr.SetFieldPath(path + fieldErr.FieldPath())
		}
	}
	return errors.Join(append(unknown, err)...)
}

// validatePlacement refuses what the matchers would take for a plain yes or no.
// It covers the users for whom the API server does not validate the pod.
func validatePlacement(spec *corev1.PodSpec) error {
	effects := []corev1.TaintEffect{"", corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	operators := []corev1.TolerationOperator{"", corev1.TolerationOpEqual, corev1.TolerationOpExists, corev1.TolerationOpLt, corev1.TolerationOpGt}
	for _, t := range spec.Tolerations {
		exists := t.Operator == corev1.TolerationOpExists
		switch {
		case !slices.Contains(effects, t.Effect):
			return fmt.Errorf("toleration of %q: effect %q is not one of %v", t.Key, t.Effect, effects[1:])
		case !slices.Contains(operators, t.Operator):
			return fmt.Errorf("toleration of %q: operator %q is not one of %v", t.Key, t.Operator, operators[1:])
		case exists && t.Value != "":
			return fmt.Errorf("toleration of %q: operator Exists takes no value", t.Key)
		case !exists && t.Key == "":
			return errors.New("a toleration with no key needs operator Exists")
		}
	}
	if required := requiredAffinity(spec); required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return fmt.Errorf("node affinity: %w", err)
		}
	}
	return nil
}
