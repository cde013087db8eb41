// Package chart_test keeps the Helm chart and the kustomize manifests alike.
// The tests that need Helm have the build tag chart.
package chart_test

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/golden"
	"github.com/muster/muster/test/rig"
)

var (
	manifests = filepath.Join(cluster.Root(), "manifests")
	chart     = filepath.Join(manifests, "chart")
)

// decode returns the objects in a stream of YAML, with lists unpacked.
func decode(t *testing.T, text string) (objects []unstructured.Unstructured) {
	t.Helper()
	documents := yaml.NewYAMLOrJSONDecoder(bufio.NewReader(strings.NewReader(text)), 1024)
	for {
		var object unstructured.Unstructured
		err := documents.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		rig.Must(t, err)
		if object.IsList() {
			list, err := object.ToList()
			rig.Must(t, err)
			objects = append(objects, list.Items...)
		} else if object.Object != nil {
			objects = append(objects, object)
		}
	}
}

func kustomize(t *testing.T, dir string) []unstructured.Unstructured {
	t.Helper()
	binaries, err := cluster.Provision(t.Context())
	rig.Must(t, err)
	return decode(t, rig.Run(t, filepath.Join(binaries.Dir, "kubectl"), "kustomize", dir))
}

// The placeholders are those that templates/_helpers.tpl fills in.
func objectName(name string) string { return strings.Replace(name, "muster", "$(NAME)", 1) }

var namespaceName = strings.NewReplacer("muster-hosts", "$(HOSTS)", "muster", "$(NAMESPACE)").Replace

func rewrite(object map[string]any, change func(string) string, path ...string) {
	if text, found, _ := unstructured.NestedString(object, path...); found {
		_ = unstructured.SetNestedField(object, change(text), path...) // it was just read
	}
}

// generalize puts placeholders wherever an object names itself or another.
func generalize(object unstructured.Unstructured) {
	if object.GetKind() == "Namespace" {
		rewrite(object.Object, namespaceName, "metadata", "name")
		return
	}
	rewrite(object.Object, objectName, "metadata", "name")
	rewrite(object.Object, namespaceName, "metadata", "namespace")
	rewrite(object.Object, objectName, "roleRef", "name")
	rewrite(object.Object, objectName, "spec", "policyName")
	subjects, _ := object.Object["subjects"].([]any)
	for _, item := range subjects {
		subject := item.(map[string]any)
		rewrite(subject, namespaceName, "namespace")
		if subject["kind"] == "Group" {
			rewrite(subject, namespaceName, "name")
		} else {
			rewrite(subject, objectName, "name")
		}
	}
}

// isReleaseNamespace is true of the one object that Helm wants to exist already.
func isReleaseNamespace(object unstructured.Unstructured, name string) bool {
	return object.GetKind() == "Namespace" && object.GetName() == name
}

func TestTheChartsFilesAreCurrent(t *testing.T) {
	for _, part := range []string{"access", "gates", "join", "monitoring"} {
		var objects []map[string]any
		for _, object := range kustomize(t, filepath.Join(manifests, part)) {
			if !isReleaseNamespace(object, "muster") {
				generalize(object)
				objects = append(objects, object.Object)
			}
		}
		text, err := sigsyaml.Marshal(objects)
		rig.Must(t, err)
		golden.Check(t, filepath.Join(chart, "files", part+".yaml"), "# Written by `make generate` from manifests/"+part+". Do not edit.\n"+string(text))
	}
	config, err := os.ReadFile(filepath.Join(manifests, "config.yaml"))
	rig.Must(t, err)
	golden.Check(t, filepath.Join(chart, "files", "config.yaml"), string(config))
}
