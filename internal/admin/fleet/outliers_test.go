package fleet

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/report"
	"github.com/muster/muster/internal/model/facts"
)

var now = time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)

// A machine has facts by name. "" takes one away, and unreadable its whole source.
type machine map[string]string

const unreadable = "!"

// healthy differs from its likes in all the ways that real machines do.
func healthy(i int) machine {
	return machine{
		"host-name": fmt.Sprint("n", i), "host-machine_id": fmt.Sprint(i), "host-arch": "amd64",
		"dmi-product_name": "R760xa", "dmi-bios_version": "2.10.1", "dmi-chassis_asset_tag": fmt.Sprint("tag", i/60),
		"memory-kib": fmt.Sprint(528000000 + i), "memory-gib": fmt.Sprint(503 + i/62), "memory-installed_gib": "512",
		"kernel-version.full": "6.8.0-45", "kernel-version.minor": "8", "cpu-model.hypervisor": "none", "cpu-cpuid.AVX2": "true",
		"pci-0302_10de.count": "8", "pci-0302_10de_2330.count": "8", "pci-10de.count": "8", "pci-0302_10de.present": "true",
		"storage-nvme.count": "4", "attribute-rack": fmt.Sprint("r", i/61), "feature-serial": fmt.Sprint("S", i),
		fmt.Sprint("kernel-loadedmodule.xt_", i): "true",
	}
}

func (m machine) host(t *testing.T, name string) Host {
	t.Helper()
	set := facts.Set{}
	for fact, value := range m {
		from, err := facts.SourceOf(fact)
		if err != nil {
			t.Fatal(err)
		}
		source := set[from]
		if source.Facts == nil {
			source = facts.Source{Name: from, Facts: map[string]facts.Fact{}}
		}
		if value == unreadable {
			source.Err = fmt.Errorf("cannot read %s", from)
		} else if value != "" {
			source.Facts[fact] = facts.Fact{Value: value}
		}
		set[from] = source
	}
	for from, source := range set {
		if source.Err != nil {
			set[from] = facts.Source{Name: from, Err: source.Err}
		}
	}
	return hostWith(t, name, set)
}

func hostWith(t *testing.T, name string, set facts.Set) Host {
	t.Helper()
	stored := &report.Stored{Node: name, Renewed: now}
	text, err := set.MarshalJSON()
	if err == nil {
		err = stored.Facts.UnmarshalJSON(text)
	}
	if err != nil {
		t.Fatal(err)
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	return Host{Node: node, Reports: []*report.Stored{stored}}
}

// A change is made to the machines from first up to end.
type change struct {
	first, end int
	to         machine
}

func pool(t *testing.T, size int, changes ...change) (hosts []Host) {
	for i := range size {
		m := healthy(i)
		for _, c := range changes {
			if c.first <= i && i < c.end {
				maps.Copy(m, c.to)
			}
		}
		hosts = append(hosts, m.host(t, fmt.Sprintf("n%02d", i)))
	}
	return hosts
}

func snapshotOf(hosts []Host) Snapshot {
	return Snapshot{Taken: now, Hosts: func(visit func(Host)) error {
		for _, host := range hosts {
			visit(host)
		}
		return nil
	}}
}

func compared(t *testing.T, hosts []Host, by string) (lines []string) {
	t.Helper()
	c, err := snapshotOf(hosts).Outliers(by)
	if err != nil {
		t.Fatal(err)
	}
	for _, o := range c.Outliers {
		lines = append(lines, fmt.Sprintf("%s %s=%s, %d have %s", o.Node, o.Fact, o.Value, o.Others, o.Usual))
	}
	for _, s := range c.Splits {
		lines = append(lines, fmt.Sprintf("split %s %d/%d", s.Fact, s.Values[0].Count, s.Values[1].Count))
	}
	return lines
}

func TestOutliers(t *testing.T) {
	gpus := func(count string) machine {
		return machine{"pci-0302_10de.count": count, "pci-0302_10de_2330.count": count, "pci-10de.count": count}
	}
	newKernel := machine{"kernel-version.full": "6.11.0-9", "kernel-version.minor": "11", "cpu-cpuid.USER_SHSTK": "true"}
	for name, c := range map[string]struct {
		size    int
		changes []change
		want    []string
	}{
		"healthy":            {64, nil, nil},
		"three, healthy":     {3, nil, nil},
		"a GPU short":        {64, []change{{17, 18, gpus("7")}}, []string{"n17 pci-0302_10de.count=7, 63 have 8"}},
		"of three":           {3, []change{{0, 1, gpus("7")}}, []string{"n00 pci-0302_10de.count=7, 2 have 8"}},
		"no GPU at all":      {64, []change{{1, 2, gpus("")}}, []string{"n01 pci-0302_10de.count=, 63 have 8"}},
		"cannot see its bus": {64, []change{{1, 2, gpus(unreadable)}}, nil},
		"two of five, unlike": {5, []change{{0, 1, gpus("7")}, {1, 2, gpus("6")}},
			[]string{"n01 pci-0302_10de.count=6, 3 have 8", "n00 pci-0302_10de.count=7, 3 have 8"}},
		"hardware before firmware": {64, []change{{1, 3, machine{"dmi-bios_version": "2.9.4"}}, {9, 10, machine{"memory-installed_gib": "480"}}},
			[]string{"n09 memory-installed_gib=480, 63 have 512", "n01 dmi-bios_version=2.9.4, 62 have 2.10.1", "n02 dmi-bios_version=2.9.4, 62 have 2.10.1"}},
		"midway":               {64, []change{{0, 24, newKernel}}, []string{"split kernel-version.full 40/24"}},
		"an upgrade has begun": {64, []change{{0, 4, newKernel}}, []string{"split kernel-version.full 60/4"}},
		"left behind, midway": {64, []change{{0, 31, newKernel}, {63, 64, machine{"kernel-version.full": "5.15.0"}}},
			[]string{"n63 kernel-version.full=5.15.0, 32 have 6.8.0-45", "split kernel-version.full 32/31"}},
		"a narrow link": {64, []change{{0, 64, machine{"pci-link_width.10de_2330": "16"}}, {5, 6, machine{"pci-link_width.10de_2330": "8"}}},
			[]string{"n05 pci-link_width.10de_2330=8, 63 have 16"}},
		"a spare drive of another make": {64, []change{
			{1, 64, machine{"pci-0108_144d.count": "4", "firmware-144d_a80a.version": "1"}},
			{0, 1, machine{"pci-0108_1e0f.count": "4", "firmware-1e0f_0013.version": "7"}},
		}, nil},
		"new microcode": {64, []change{{0, 64, machine{"cpu-microcode": "0x2b000590"}}, {0, 3, machine{"cpu-microcode": "0x2b0005c0"}}},
			[]string{"split cpu-microcode 61/3"}},
		"two builds":    {64, []change{{0, 30, machine{"memory-installed_gib": "1024"}}}, []string{"split memory-installed_gib 34/30"}},
		"another model": {64, []change{{0, 4, machine{"dmi-product_name": "R660", "memory-installed_gib": "64"}}}, nil},
		"a guest's disks": {64, []change{{0, 64, machine{"cpu-model.hypervisor": "kvm"}}, {0, 1, machine{"storage-nvme.count": "9"}}, {2, 3, gpus("7")}},
			[]string{"n02 pci-0302_10de.count=7, 63 have 8"}},
	} {
		if diff := cmp.Diff(c.want, compared(t, pool(t, c.size, c.changes...), "")); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestOlderAgentThatLacksAFactIsNoOutlier(t *testing.T) {
	hosts := pool(t, 10, change{0, 1, machine{"dmi-bios_version": ""}})
	hosts[0].Reports[0].Version = "v0"
	if got := compared(t, hosts, ""); got != nil {
		t.Error(got)
	}
}

func TestOutliersByALabel(t *testing.T) {
	hosts := pool(t, 12, change{0, 3, machine{"memory-installed_gib": "1024"}})
	if _, err := snapshotOf(hosts).Outliers("sku"); err == nil {
		t.Error("a label that no Node has gave no error")
	}
	for i, host := range hosts {
		host.Node.Labels = map[string]string{"sku": fmt.Sprint(i < 3)}
	}
	if got := compared(t, hosts, "sku"); got != nil {
		t.Error(got)
	}
}

func TestFactsTellAbsentFromUnknown(t *testing.T) {
	const gpus = "pci-0302_10de.count"
	hosts := pool(t, 7, change{0, 1, machine{gpus: "7"}}, change{1, 2, machine{gpus: ""}}, change{2, 3, machine{gpus: unreadable}})
	hosts[3].Reports = nil
	for name, want := range map[string]string{
		gpus:                  "pci-0302_10de.count 8:n04,n05,n06 :n01 7:n00 unknown:2",
		"pci-0302_????.count": "pci-0302_10de.count 8:n04,n05,n06 :n01 7:n00 unknown:2",
		"pci-0302_1002.count": "pci-0302_1002.count :n00,n01,n04,n05,n06 unknown:2",
		"kernel-version.ful":  "kernel-version.full",
		"inventory-rack":      "agents do not report inventory facts",
	} {
		spreads, err := snapshotOf(hosts).Facts([]string{name})
		got := fmt.Sprint(CheckReported(name), err)
		for _, s := range spreads {
			got += " " + s.Fact
			for _, v := range s.Values {
				got += " " + v.Value + ":" + strings.Join(v.Nodes, ",")
			}
			got += fmt.Sprint(" unknown:", s.Unknown)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
