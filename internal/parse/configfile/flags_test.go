package configfile

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
)

func TestFlagGrammars(t *testing.T) {
	for name, tc := range map[string]struct {
		flags config.Flags
		want  map[string]string
	}{
		"labels as the kubelet's": {
			config.Flags{Labels: []string{" a = 1 ,, b", "c=1,c=2"}},
			map[string]string{"label a": "1", "label b": "", "label c": "2"},
		},
		"an annotation is literal": {
			config.Flags{Annotations: []string{"a= x=1, \"y\"\n${z}"}},
			map[string]string{"annotation a": " x=1, \"y\"\n${z}"},
		},
		"one taint key with two effects": {
			config.Flags{Taints: []string{"k=v:NoSchedule,k:NoExecute", "j=:PreferNoSchedule"}},
			map[string]string{"taint k:NoSchedule": "v", "taint k:NoExecute": "", "taint j:PreferNoSchedule": ""},
		},
		"only extended resources are keys": {
			config.Flags{Resources: "cpus:2;gpus:1;gpus(ml):2;example.com/d:4"},
			map[string]string{"resource resource.muster.internal/gpus": "3", "resource example.com/d": "4"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := Load(hostfs.OS, tc.flags)
			must(t, err)
			equal(t, tc.want, keys(c))
		})
	}
}

func TestFlagsThatAreNotKeys(t *testing.T) {
	c, err := Load(hostfs.OS, config.Flags{CreateTaints: []string{"new=1:NoSchedule"}, Resources: "cpus:1.5;mem:1024;pods:8;ports:[1-2]", Instance: "host"})
	must(t, err)
	capacity := map[corev1.ResourceName]string{}
	for name, q := range c.Capacity {
		capacity[name] = q.String()
	}
	equal(t, map[corev1.ResourceName]string{"cpu": "1500m", "memory": "1Gi", "pods": "8"}, capacity)
	equal(t, []corev1.Taint{{Key: "new", Value: "1", Effect: "NoSchedule"}}, c.CreateTaints)
	equal(t, map[string]string{}, keys(c))
	equal(t, "host", c.Instance)
	equal(t, 1, len(c.Warnings))
}

func TestFlagsAddToTheFileAndWinOverIt(t *testing.T) {
	c := mustLoad(t, header+`labels: {a: file, b: file}
taints: k=file:NoSchedule
takeOver: a
controllerManagedAttachDetach: true
rules: [{labels: {a: rule}}]`, config.Flags{Labels: []string{"a=flag"}, Taints: []string{"k=flag:NoSchedule"}, TakeOver: []string{"b,c/*"}, AttachDetach: new(false)})
	equal(t, map[string]string{
		"label a": "flag", "label b": "file", "taint k:NoSchedule": "flag",
		"annotation volumes.kubernetes.io/controller-managed-attach-detach": "absent",
	}, keys(c))
	equal(t, []string{"a", "b", "c/*"}, c.TakeOver)
}

func TestABadFlagIsNamed(t *testing.T) {
	for _, tc := range []struct {
		flags config.Flags
		want  string
	}{
		{config.Flags{Labels: []string{"=v"}}, "--node-labels: …invalid key"},
		{config.Flags{Labels: []string{"a=${cpu-count}"}}, "--node-labels: …invalid value"},
		{config.Flags{Annotations: []string{"a"}}, `--node-annotation: "a" is not key=value`},
		{config.Flags{Taints: []string{"k=v"}}, "--node-taints: …no effect"},
		{config.Flags{Taints: []string{"k=a:NoSchedule", "k=b:NoSchedule"}}, "--node-taints: …given twice"},
		{config.Flags{Taints: []string{"disk:NoSchedule"}}, `--node-taints: …also check "disk"'s`},
		{config.Flags{CreateTaints: []string{"k:NoSchedule-"}}, "--register-with-taints: …unknown effect"},
		{config.Flags{TakeOver: []string{"["}}, "--take-over: …not one name or glob"},
		{config.Flags{Attributes: "rack"}, `--attributes: "rack" is not name:value`},
		{config.Flags{Attributes: "a:{b,c}"}, "--attributes: …is a set"},
		{config.Flags{AttributePrefix: "a/b/"}, "--attribute-prefix: …cannot start a label key"},
		{config.Flags{Resources: "cpus:many"}, "--resources: …not a number"},
		{config.Flags{Instance: "Host"}, "--instance: …not a name"},
	} {
		_, err := load(t, header+"checks: [{name: disk, file: /ok, taint: 'disk:NoSchedule'}]", tc.flags)
		wantErrors(t, err, tc.want)
	}
}
