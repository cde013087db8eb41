package fit

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// MaxWorkloads bounds the requests that one manifest can cause.
const MaxWorkloads = 1000

// A Workload is something in a manifest that asks for pods.
type Workload struct {
	// Name is KIND/NAME.
	Name string
	// Namespace is empty if the manifest gives none.
	Namespace string
	// Pod is the pod that its controller would create. After [Ask], it is
	// that pod as the scheduler would see it.
	Pod *corev1.Pod
	// Warnings say where the cluster may answer otherwise.
	Warnings []string
	// Err is why it has no answer. It does not affect the other workloads.
	Err error

	placement bool
}

// An object is one level of a manifest, with its values not yet decoded.
type object map[string]json.RawMessage

// field decodes one value. It gives the zero value if that is absent or of
// another type, as it may well be in an object that is not a workload.
func field[T any](o object, name string) (value T) {
	_ = json.Unmarshal(o[name], &value)
	return value
}

// ReadWorkloads returns the workloads in a YAML or JSON manifest, in order.
func ReadWorkloads(text []byte) ([]Workload, error) {
	var workloads []Workload
	// The parser takes a lone CR for a line's end, and the splitter does not.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	documents := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(skipHelmPreamble(text))))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, part := range splitJSON(document) {
			found, err := readDocument(part)
			if err != nil {
				return nil, fmt.Errorf("document %d: %w", number, err)
			}
			workloads = append(workloads, found...)
		}
		if len(workloads) > MaxWorkloads {
			return nil, fmt.Errorf("found more than the limit of %d workloads", MaxWorkloads)
		}
	}
	if len(workloads) == 0 {
		return nil, errors.New("found no Pod, workload with a pod template, or placement")
	}
	return workloads, nil
}

// skipHelmPreamble drops what `helm template` prints first for a chart from a registry.
func skipHelmPreamble(text []byte) []byte {
	for bytes.HasPrefix(text, []byte("Pulled: ")) || bytes.HasPrefix(text, []byte("Digest: ")) {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return text
}

// splitJSON separates JSON values that follow one another, as jq prints them.
// The YAML parser would read the first and ignore the rest.
func splitJSON(document []byte) (values [][]byte) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return [][]byte{document}
		}
		values = append(values, value)
	}
}

func readDocument(document []byte) ([]Workload, error) {
	// A key given twice makes a workload ambiguous, but does no harm in a Service.
	data, repeatedKey, err := toJSON(document)
	if err != nil {
		return nil, err
	}
	workloads, err := readObject(data, "")
	for i := range workloads {
		workloads[i].Err = cmp.Or(repeatedKey, workloads[i].Err)
	}
	return workloads, err
}

func toJSON(document []byte) (data []byte, repeatedKey, err error) {
	// JSON has escapes that the YAML parser refuses, such as \/ and surrogate pairs.
	var value any
	if repeated, err := strictjson.UnmarshalStrict(document, &value); err == nil {
		data, err = json.Marshal(value)
		return data, errors.Join(repeated...), err
	}
	data, repeatedKey = yaml.YAMLToJSONStrict(document)
	if repeatedKey != nil {
		data, err = yaml.YAMLToJSON(document)
	}
	return data, repeatedKey, err
}

// readObject reads a workload, a list or a placement. The items of a list such
// as a DeploymentList have no kind of their own, and take impliedKind.
func readObject(data []byte, impliedKind string) ([]Workload, error) {
	var o object
	if err := json.Unmarshal(data, &o); err != nil {
		return nil, errors.New("this is not a Kubernetes object or a placement")
	}
	if o == nil {
		return nil, nil // only comments
	}
	kind := cmp.Or(field[string](o, "kind"), impliedKind)
	items := field[[]json.RawMessage](o, "items")
	if kind == "" && items == nil {
		w, err := readPlacement(data)
		return []Workload{w}, err
	}
	var workloads []Workload
	for _, item := range items {
		found, err := readObject(item, strings.TrimSuffix(kind, "List"))
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, found...)
	}
	if w, ok := readWorkload(o, kind); ok {
		workloads = append(workloads, w)
	}
	return workloads, nil
}

// readPlacement reads the scheduling part of a pod's spec, written alone.
func readPlacement(data []byte) (Workload, error) {
	var p struct {
		NodeSelector map[string]string    `json:"nodeSelector"`
		NodeAffinity *corev1.NodeAffinity `json:"nodeAffinity"`
		Affinity     *corev1.Affinity     `json:"affinity"`
		Tolerations  []corev1.Toleration  `json:"tolerations"`
	}
	if err := decodeStrictly(data, "", &p); err != nil {
		return Workload{}, fmt.Errorf("%w; with no kind, a file has only nodeSelector, nodeAffinity and tolerations", err)
	}
	if p.NodeAffinity != nil {
		if p.Affinity != nil {
			return Workload{}, errors.New("give nodeAffinity or affinity, not both")
		}
		p.Affinity = &corev1.Affinity{NodeAffinity: p.NodeAffinity}
	}
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: p.NodeSelector, Affinity: p.Affinity, Tolerations: p.Tolerations}}
	return Workload{Name: "the placement", Pod: pod, Err: validatePlacement(&pod.Spec), placement: true}, nil
}
