//go:build chart

package chart_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

// An install is objects by kind, namespace and name, as in "Role/muster/muster-slots".
type install map[string]map[string]any

func index(objects []unstructured.Unstructured, namespace string) install {
	all := install{}
	for _, object := range objects {
		if strings.Contains(object.GetKind(), "AdmissionPolicy") {
			object.SetNamespace("") // kustomize gives them one, which the server drops
		}
		if !isReleaseNamespace(object, namespace) && object.GetAnnotations()["helm.sh/hook"] == "" {
			all[object.GetKind()+"/"+object.GetNamespace()+"/"+object.GetName()] = object.Object
		}
	}
	return all
}

func render(t *testing.T, release, namespace string, args ...string) install {
	t.Helper()
	text := rig.Run(t, "helm", append([]string{"template", release, chart, "--namespace", namespace}, args...)...)
	return index(decode(t, text), namespace)
}

func get[T any](t *testing.T, all install, key string) (object T) {
	t.Helper()
	if all[key] == nil {
		t.Fatalf("there is no %s", key)
	}
	rig.Must(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(all[key], &object, true))
	return object
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	rig.Must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// agree fails unless the chart gives kustomize's objects, but for what only the chart adds.
func agree(t *testing.T, kustomized, rendered install) {
	t.Helper()
	for _, object := range rendered {
		for _, labels := range []string{"metadata.labels", "spec.selector.matchLabels", "spec.template.metadata.labels"} {
			unstructured.RemoveNestedField(object, append(strings.Split(labels, "."), "app.kubernetes.io/instance")...)
		}
		if strings.HasPrefix(object["kind"].(string), "ValidatingAdmissionPolicy") {
			unstructured.RemoveNestedField(object, "metadata", "annotations")
		}
	}
	// A patch that deletes a list's last item leaves an empty list.
	emptyLists := cmpopts.IgnoreMapEntries(func(_ string, value any) bool {
		list, ok := value.([]any)
		return ok && len(list) == 0
	})
	if diff := cmp.Diff(kustomized, rendered, emptyLists); diff != "" {
		t.Errorf("the two differ (-kustomize +chart):\n%s", diff)
	}
}

func TestTheChartAgreesWithKustomize(t *testing.T) {
	for name, c := range map[string]struct{ kustomization, namespace, values string }{
		"as shipped":  {"resources: [manifests]", "muster", ""},
		"monitoring":  {"resources: [manifests]\ncomponents: [manifests/monitoring]", "muster", "monitoring.enabled=true"},
		"joining":     {"resources: [manifests, manifests/join]", "muster", "join.enabled=true"},
		"host access": {"resources: [manifests]\ncomponents: [manifests/host-access]", "muster", "hostAccess=full"},
		"host files":  {"resources: [manifests]\ncomponents: [manifests/host-access/files]", "muster", "hostAccess=files"},
		"everything, elsewhere": {
			"resources: [manifests, manifests/join]\ncomponents: [manifests/monitoring, manifests/host-access]\n" +
				"namespace: infra\ntransformers: [manifests/access/own-hosts]\nimages: [{name: muster, newName: 'localhost:5000/m', newTag: v1}]",
			"infra", "monitoring.enabled=true,join.enabled=true,hostAccess=full,image.repository=localhost:5000/m,image.tag=v1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := (&rig.Rig{T: t}).Overlay("")
			write(t, dir, "kustomization.yaml", c.kustomization)
			agree(t, index(kustomize(t, dir), c.namespace), render(t, "muster", c.namespace, "--set", c.values))
		})
	}
}

func TestTheExampleOverlayIsWhatItsValuesGive(t *testing.T) {
	dir := filepath.Join(cluster.Root(), "examples", "overlay")
	agree(t, index(kustomize(t, dir), "infra"), render(t, "muster", "infra",
		"--set", "image.repository=YOUR-REGISTRY/muster,image.tag=v1.0.0", "--set-file", "config="+filepath.Join(dir, "config.yaml")))
}

func TestTheChartLints(t *testing.T) {
	if said := rig.Run(t, "helm", "lint", "--strict", "--quiet", chart, "--set", "monitoring.enabled=true,join.enabled=true,hostAccess=full"); strings.TrimSpace(said) != "" {
		t.Error(said)
	}
}

func TestConfigAndFilesArriveAsTheyAreAndRestartNoPod(t *testing.T) {
	shipped := render(t, "muster", "muster")
	for _, text := range []string{
		"labels: {a: '${cpu-count}', b: 1.10} # {{ .Values }} $(NAME)\n", "\ufeffhost;rack\r\nn1;é\r\n", "---\na: b\n---\n\n\n", "  no end",
	} {
		file := write(t, t.TempDir(), "file", text)
		all := render(t, "muster", "muster", "--set-file", "config="+file, "--set-file", `files.racks\.csv=`+file)
		want := map[string]string{"config.yaml": text, "racks.csv": text}
		if diff := cmp.Diff(want, get[corev1.ConfigMap](t, all, "ConfigMap/muster/muster").Data); diff != "" {
			t.Error(diff)
		}
		if diff := cmp.Diff(shipped["DaemonSet/muster/muster"], all["DaemonSet/muster/muster"]); diff != "" {
			t.Errorf("the config changed the DaemonSet:\n%s", diff)
		}
	}
}

func TestConfigAsFieldsKeepsTheShippedOnes(t *testing.T) {
	dir := t.TempDir()
	all := render(t, "muster", "muster", "--values", write(t, dir, "values.yaml", "config: {labels: {rack: r12}}"))
	text := get[corev1.ConfigMap](t, all, "ConfigMap/muster/muster").Data["config.yaml"]
	rig.Run(t, rig.Binary, "validate", write(t, dir, "config.yaml", text))
	if !strings.Contains(text, "rack: r12") {
		t.Errorf("the config is:\n%s", text)
	}
}

func TestConfigAsFieldsIsNeverRespelt(t *testing.T) {
	values := func(config string) string {
		return "--values=" + write(t, t.TempDir(), "values.yaml", "config: {"+config+"}")
	}
	for config, want := range map[string]string{
		"labels: {a: 1.10}":                "config.labels.a: Helm read this as 1.1",
		"rules: [{annotations: {a: 010}}]": "config.rules[0].annotations.a: Helm read this as 8",
		"resources: {example.com/a: 010}":  "example.com/a",
		"taints: [{key: a, value: yes}]":   "config.taints[0].value: Helm read this as true",
		"checks: [{exec: [chmod, 0644]}]":  "exec[1]: Helm read this as 420",
		"checks: [{sysfs: {equals: on}}]":  "equals",
		"labels: {no: a}":                  "the key false",
		"attributes: {1.10: a}":            "the key 1.1",
	} {
		wantRefusal(t, values(config), want)
	}
	all := render(t, "muster", "muster", values(`labels: {a: "1.10", b: "010", c: "yes"}, checks: [{failureThreshold: 3, required: yes, maxNodes: 2}]`))
	text := get[corev1.ConfigMap](t, all, "ConfigMap/muster/muster").Data["config.yaml"]
	for _, want := range []string{`a: "1.10"`, `b: "010"`, `c: "yes"`, "failureThreshold: 3", "required: true", "maxNodes: 2"} {
		if !strings.Contains(text, want) {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
}

func TestValuesReachThePod(t *testing.T) {
	all := render(t, "gpu", "infra", "--values", write(t, t.TempDir(), "values.yaml", `
image: {repository: r/m, tag: v2, digest: "sha256:`+strings.Repeat("0", 64)+`", pullPolicy: Never}
imagePullSecrets: [{name: pull}]
tolerations: [{key: gpu, operator: Exists}]
resources: {limits: {memory: 1Gi}}
priorityClassName: high
maxUnavailable: 3
port: 9800
extraArgs: ["--attributes=a: b"]
extraEnv: [{name: A, value: "1"}]
extraVolumes: [{name: data, hostPath: {path: /data}}]
extraVolumeMounts: [{name: data, mountPath: /data}]
podLabels: {team: hw}
podAnnotations: {note: "a: b"}`))
	set := get[appsv1.DaemonSet](t, all, "DaemonSet/infra/gpu-muster")
	pod := set.Spec.Template
	agent := pod.Spec.Containers[0]
	for want, got := range map[string]any{
		"r/m:v2@sha256:" + strings.Repeat("0", 64): agent.Image,
		"Never":                              agent.ImagePullPolicy,
		"pull":                               pod.Spec.ImagePullSecrets[0].Name,
		"gpu":                                pod.Spec.Tolerations[0].Key,
		"1Gi":                                agent.Resources.Limits.Memory(),
		"high":                               pod.Spec.PriorityClassName,
		"3":                                  set.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable,
		"9800":                               agent.Ports[0].ContainerPort,
		"[--listen=:9800 --attributes=a: b]": agent.Args[len(agent.Args)-2:],
		"A":                                  agent.Env[len(agent.Env)-1].Name,
		"data":                               pod.Spec.Volumes[len(pod.Spec.Volumes)-1].Name,
		"/data":                              agent.VolumeMounts[len(agent.VolumeMounts)-1].MountPath,
		"hw":                                 pod.Labels["team"],
		"a: b":                               pod.Annotations["note"],
	} {
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
	if all["ResourceQuota/infra/gpu-muster"] != nil {
		t.Error("an ordinary priority class needs no quota")
	}
}

func wantRefusal(t *testing.T, flag, want string) {
	t.Helper()
	out, err := cluster.Command(t.Context(), "helm", "template", "muster", chart, flag).CombinedOutput()
	if err == nil || !strings.Contains(string(out), want) {
		t.Errorf("%s: got %v, want an error with %q:\n%.300s", flag, err, want, out)
	}
}

func TestTheChartRefuses(t *testing.T) {
	for args, want := range map[string]string{
		"--kube-version=1.29.9-gke.1":            "1.30",
		"--set=monitoring.enable=true":           "enable",
		"--set=image.repository=r/muster:v1":     "repository",
		`--set=files.config\.yaml=a`:             "config.yaml",
		`--set=files.a/\.\./b=c`:                 "a/../b",
		"--set=files./a=b":                       "/a",
		"--set=hostAccess=true":                  "hostAccess",
		"--set=hostsNamespace=default":           "of its own",
		"--namespace=" + strings.Repeat("n", 60): "set hostsNamespace",
	} {
		wantRefusal(t, args, want)
	}
	render(t, "muster", "muster", "--kube-version=1.30.0-eks-036c24b")
}
