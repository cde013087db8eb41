package mesos_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/internal/parse/mesos"
)

func TestResourcesBecomeQuantities(t *testing.T) {
	type list = map[corev1.ResourceName]string
	for _, tc := range []struct {
		name, text string
		want       list
		leftOut    []string
	}{
		{name: "nothing"},
		{name: "core", text: "cpus:1.5;mem:2048;disk:10240;pods:110", want: list{"cpu": "1500m", "memory": "2Gi", "ephemeral-storage": "10Gi", "pods": "110"}},
		{name: "part of a MiB", text: "mem:0.5", want: list{"memory": "512Ki"}},
		{name: "roles add up exactly", text: "cpus(a):0.1;cpus (b):0.2\ncpus(*):0.7", want: list{"cpu": "1"}},
		{name: "extended", text: "gpus:0.5;gpus:1.5;example.com/dongles:0", want: list{"resource.muster.internal/gpus": "2", "example.com/dongles": "0"}},
		{name: "no equivalent", text: "ports:[1-5, 9-12];disks:{a,b};cpus:2;gpus:0.5", want: list{"cpu": "2"}, leftOut: []string{"ports", "disks", "gpus"}},
		{
			name: "JSON",
			text: ` [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}, "role": "a"}, {"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.25}},
				{"name": "ports", "type": "RANGES", "ranges": {"range": [{"begin": 1, "end": 5}]}}]`,
			want: list{"cpu": "2250m"}, leftOut: []string{"ports"},
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			parsed, notes, err := mesos.ParseResources(tc.text)
			got := list{}
			for name, q := range parsed {
				got[name] = q.String()
			}
			if diff := cmp.Diff(tc.want, got, cmpopts.EquateEmpty()); diff != "" || err != nil {
				t.Errorf("error %v; resources (-want +got):\n%s", err, diff)
			}
			if len(notes) != len(tc.leftOut) {
				t.Fatalf("notes = %q, want one for each of %q", notes, tc.leftOut)
			}
			for i, name := range tc.leftOut {
				if !strings.Contains(notes[i], `"`+name+`" is left out`) {
					t.Errorf("note %q does not name %s", notes[i], name)
				}
			}
		})
	}
}

var badResources = map[string]string{
	"cpus":                              "is not name:value",
	"cpus:four":                         "is not a number",
	"mem:4G":                            "is not a number",
	"cpus:-1":                           "is not a number",
	"cpus:NaN":                          "is not a number",
	"gpus:1e999":                        "is not a number",
	"mem:1e12;mem:1e12":                 "is not a number",
	"cpus(a:1":                          "is not name or name(role)",
	"(a):1":                             "is not name or name(role)",
	`[{"name":`:                         "not a JSON array",
	`[{"scalar":{"value":1}}]`:          "needs a name",
	`[{"name":"gpus","type":"SCALAR"}]`: "needs a value",
}

func TestBadResourcesAreErrors(t *testing.T) {
	for text, want := range badResources {
		if _, _, err := mesos.ParseResources(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q", text, err, want)
		}
	}
}

func FuzzParseResources(f *testing.F) {
	f.Add("cpus(a):1.5;mem:1099511627776;ports:[1-2];gpus:2")
	f.Add(`[{"name":"disk","type":"SCALAR","scalar":{"value":1e3}}]`)
	for text := range badResources {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		list, _, _ := mesos.ParseResources(text)
		for name, q := range list {
			if q.Sign() < 0 || name != corev1.ResourceCPU && q.CmpInt64(q.Value()) != 0 {
				t.Errorf("%s = %v, which no Node can have", name, &q)
			}
		}
	})
}
