//go:build bench

package bench_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/decide/rules"
	"github.com/muster/muster/internal/host/hardware"
	"github.com/muster/muster/internal/host/hostfs"
	"github.com/muster/muster/internal/model/config"
	"github.com/muster/muster/internal/parse/configfile"
	"github.com/muster/muster/pkg/plan"
	"github.com/muster/muster/test/hosttree"
	"github.com/muster/muster/test/rig"
)

// vendorRules returns rules of the shapes that GPU operators ship. Every one
// searches the PCI bus, and half of them in vain.
func vendorRules(count int) string {
	const card = "{feature: pci.device, matchExpressions: {class: {op: In, value: ['0302', '0380']}, device: {op: In, value: [ffff, 'ID']}, vendor: {op: In, value: [10de]}}}"
	module := func(feature string) string {
		return "{matchFeatures: [{feature: kernel." + feature + ", matchExpressions: {overlay: {op: Exists}}}]}"
	}
	shapes := []string{
		"labels: {example.com/card-ID: present}, matchFeatures: [" + card + "]",
		"labels: {example.com/driver-ID: '@kernel.version.major'}, matchFeatures: [" + card + "], matchAny: [" + module("loadedmodule") + ", " + module("enabledmodule") + "]",
		"labelsTemplate: 'example.com/count-{{ (index .pci.device 0).device }}={{ len .pci.device }}', matchFeatures: [" + card + "]",
		`labelsTemplate: "{{ range .pci.device }}example.com/{{ .class }}-{{ .device }}=true\n{{ end }}", matchFeatures: [` + card + "]",
		"labels: {example.com/model-ID: present}, matchFeatures: [{feature: pci.device, matchExpressions: {device: {op: InRegexp, value: ['^ID']}}}]",
	}
	var text strings.Builder
	text.WriteString("apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: vendor}\nspec:\n  rules:")
	for i := range count {
		fmt.Fprintf(&text, "\n  - {name: r%d, %s}", i, strings.ReplaceAll(shapes[i%len(shapes)], "ID", fmt.Sprintf("%04x", i)))
	}
	return text.String()
}

func BenchmarkNodeFeatureRules(b *testing.B) {
	const ruleCount, models, ofEach, passes = 200, 100, 5, 200
	root := b.TempDir()
	errs := []error{hosttree.Base(root), hosttree.Write(root, map[string]string{
		"muster.yaml": "apiVersion: muster.internal/v1\nnfdRules: rules.yaml", "rules.yaml": vendorRules(ruleCount),
	})}
	for i := range models {
		errs = append(errs, hosttree.ManyPCI(root, i*ofEach, ofEach, "0302", "10de", fmt.Sprintf("%04x", i)))
	}
	c, err := configfile.Load(hostfs.OS, config.Flags{Config: filepath.Join(root, "muster.yaml"), AttributePrefix: config.DefaultAttributePrefix})
	rig.Must(b, errors.Join(append(errs, err)...))

	// The usual pass is over a Node that has its labels already.
	world := rules.World{
		Config: c, Now: time.Now(), Facts: hardware.NewHost(root, "gpu").ReadFor(b.Context(), c.Demand()),
		Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu", UID: "gpu"}},
	}
	first := plan.Compute(world.Node, rules.Decide(world).Desired, world.Now)
	world.Node = first.Apply(first.Changes)
	if got := len(world.Node.Labels); got != models {
		b.Fatalf("the rules gave %d labels, want %d", got, models)
	}

	var took samples
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range passes {
		start := time.Now()
		rules.Decide(world)
		took.add(time.Since(start))
	}
	runtime.ReadMemStats(&after)
	report("200 rules over 500 devices", took.quantile(0.5), 10, "ms",
		fmt.Sprintf("median of %d; %d KiB in %d allocations each", passes, (after.TotalAlloc-before.TotalAlloc)/passes>>10, (after.Mallocs-before.Mallocs)/passes))
}
