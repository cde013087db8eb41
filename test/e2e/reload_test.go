package e2e_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/test/rig"
)

func TestInventoryEditsReachTheNodeAndItsLossHolds(t *testing.T) {
	m := rig.Shared(t).Machine("db-1.example.com", `
inventory: {file: racks.csv}
labels: {rack: "${inventory-rack}", row: "${inventory-row}"}`)
	m.Write("racks.csv", "\ufeffHost;Rack;Row\r\nDB-1;r1;a\r\n")
	a := m.Start()
	m.Has("label rack=r1", "label row=a")
	m.Write("racks.csv", "host,rack,row\ndb-1,r2,\n")
	m.Await("label rack=r2", "no label row")

	end := m.Always("label rack=r2")
	m.Write("racks.csv", "host,rack\ndb-1,r3\ndb-1,r4\n")
	if message := m.AwaitEvents("SourceInvalid", 1)[0].Message; !strings.Contains(message, "3") || !strings.Contains(message, "2") {
		t.Errorf("the Event does not name both lines: %s", message)
	}
	a.Stop()
	m.Do("run", "--once").Expect(1, "racks.csv")
	m.Remove("racks.csv")
	a = m.Start()
	equal(t, "source_readable", a.Metric("muster_source_readable", `source="inventory"`), 0)
	m.Do("plan").Expect(0, "? label rack held")
	end()
}

func TestUnreadableBusHoldsAndAnEmptyOneRemoves(t *testing.T) {
	m := rig.Shared(t).Machine("gpu", `
publish: ["pci-*"]
rules: [{when: pci-0302_10de.present, taints: ["nvidia.com/gpu:NoSchedule"]}]`)
	const bus = "root/sys/bus/pci/devices"
	for file, text := range map[string]string{"class": "0x030200", "vendor": "0x10de", "device": "0x2330"} {
		m.Write(bus+"/0000:3b:00.0/"+file, text+"\n")
	}
	keys := []string{"taint nvidia.com/gpu:NoSchedule", "label feature.node.kubernetes.io/pci-0302_10de.present"}
	m.Do("run", "--once").Expect(0)
	m.Has(keys...)

	m.Remove(bus)
	m.Do("run", "--once").Expect(0)
	m.Has(keys...)

	rig.Must(t, os.Mkdir(m.Path(bus), 0o755))
	m.Do("run", "--once").Expect(0)
	m.Has("no "+keys[0], "no "+keys[1])
}

func TestBrokenConfigKeepsTheLastGoodOne(t *testing.T) {
	m := rig.Shared(t).Machine("broken", "labels: {a: b}")
	a := m.Start()
	m.Configure("labels: [")
	a.AwaitMetric(1, "muster_config_stale")
	m.AwaitEvents("ConfigInvalid", 1)
	m.Edit(rig.Set("no label a"))
	m.Await("label a=b")

	m.Configure("labels: {a: c}")
	m.Await("label a=c")
	rig.Must(t, a.Cmd.Process.Signal(syscall.SIGHUP))
	a.AwaitMetric(0, "muster_config_stale")
	a.Stop()
}

// keepWriting adds empty lines to files until it is told to finish, so that they
// do not settle however slow the cluster is.
func keepWriting(t *testing.T, paths ...string) (finish func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	for _, path := range paths {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		rig.Must(t, err)
		writers.Go(func() {
			defer f.Close()
			for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
				fmt.Fprintln(f)
			}
		})
	}
	return func() {
		cancel()
		writers.Wait()
	}
}

func TestAnOverlongInventoryRowCostsOnlyItsOwnKeys(t *testing.T) {
	m := rig.Shared(t).Machine("long-row", "inventory: racks.csv\nlabels: {rack: '${inventory-rack}', other: set}")
	m.Write("racks.csv", "host,rack,notes\nlong-row,r1,"+strings.Repeat("x", 256<<10))
	m.Do("run", "--once").Expect(1, "line 2: the row is past the limit of 256 KiB")
	m.Has("label other=set", "no label rack")
}

func TestTruncateAndRewriteNeverRemovesAKey(t *testing.T) {
	const label = "label feature.node.kubernetes.io/"
	m := rig.Shared(t).Machine("truncated", "featureFiles: $DIR/features")
	m.Write("features/a", "first=0\nlast=x\n")
	m.Write("attributes/rack", "r1\n")
	m.Start("--attributes", "file://"+m.Path("attributes"))
	end := m.Always(label+"last=x", "label attribute.muster.internal/rack")
	for i := range 4 {
		if i%2 == 1 {
			m.Remove("features/a")
		}
		rig.Must(t, os.WriteFile(m.Path("attributes/rack"), nil, 0o644))
		rig.Must(t, os.WriteFile(m.Path("features/a"), []byte("first=1\n"), 0o644))
		// This shows that the agent has looked while the others were half written.
		finish := keepWriting(t, m.Path("attributes/rack"), m.Path("features/a"))
		m.Write("features/b", fmt.Sprint("looked=", i))
		m.Await(fmt.Sprint(label+"looked=", i), label+"first=0")
		finish()
		rig.Must(t, os.WriteFile(m.Path("features/a"), []byte("first=1\nlast=x\n"), 0o644))
		rig.Must(t, os.WriteFile(m.Path("attributes/rack"), []byte("r2\n"), 0o644))
	}
	m.Await(label+"first=1", "label attribute.muster.internal/rack=r2")
	end()
}

func TestHalfAConfigGivesNoOtherHostsTaint(t *testing.T) {
	m := rig.Shared(t).Machine("half", "featureFiles: features")
	m.Write("features/a", "looked=0")
	m.Start()
	end := m.Always("no taint retired:NoSchedule")
	const half = "apiVersion: muster.internal/v1\nrollout: {maxNodes: 100%}\nfeatureFiles: features\nlabels: {version: '2'}\nrules:\n- taints: ['retired:NoSchedule']\n"
	rig.Must(t, os.WriteFile(m.Path("config.yaml"), []byte(half), 0o644))
	finish := keepWriting(t, m.Path("config.yaml"))
	m.Write("features/a", "looked=1")
	m.Await("label feature.node.kubernetes.io/looked=1")
	finish()
	rig.Must(t, os.WriteFile(m.Path("config.yaml"), []byte(half+"  hosts: [another]\n"), 0o644))
	m.Await("label version=2")
	end()
}

func TestARestlessFeatureFileDoesNotHoldTheOthers(t *testing.T) {
	m := rig.Shared(t).Machine("restless", "featureFiles: features\nrules: [{when: feature-tier=gold, taints: ['gold:NoSchedule']}]")
	m.Write("features/restless", "a=1\n")
	m.Write("features/deleted", "tier=gold\n")
	m.Start()
	m.Has("taint gold:NoSchedule")
	m.Remove("features/deleted")
	writes := 0
	m.Eventually(func() error {
		writes++
		rig.Must(t, os.WriteFile(m.Path("features/restless"), fmt.Appendf(nil, "a=%d\n", writes), 0o644))
		return rig.Holds(m.Get(), "no taint gold:NoSchedule")
	})
}

func TestEarlierFeatureFileDoesNotAnswerForABrokenOne(t *testing.T) {
	m := rig.Shared(t).Machine("in-doubt", "featureFiles: $DIR/features\nrules: [{when: feature-tier=gold, taints: ['gold:NoSchedule']}]")
	const tier = "label feature.node.kubernetes.io/tier="
	m.Write("features/1", "tier=bronze\ngone=soon\n")
	m.Write("features/2", "tier=gold\n")
	m.Start()
	end := m.Always(tier+"gold", "taint gold:NoSchedule")
	m.Write("features/2", strings.Repeat("#\n", 64<<10))
	m.Write("features/1", "tier=bronze\n")
	m.Await("no label feature.node.kubernetes.io/gone") // so both files have been read
	end()
	m.Remove("features/2")
	m.Await(tier+"bronze", "no taint gold:NoSchedule")
}

func TestRulesFollowTheNodesOwnLabels(t *testing.T) {
	m := rig.Shared(t).Machine("pooled", "rules: [{when: label-pool=db, taints: ['db:NoSchedule']}]")
	m.Create()
	m.Start()
	m.Edit(rig.Set("label pool=db"))
	m.Await("taint db:NoSchedule")
	m.Edit(rig.Set("label pool=web"))
	m.Await("no taint db:NoSchedule")
}

func TestOnlyExtendedResourcesAreWrittenBesideAKubelet(t *testing.T) {
	m := rig.Shared(t).Machine("mesos", "")
	m.Create()
	m.Env = []string{"MESOS_RESOURCES=cpus:64;gpus:2;ports:[1-9]", "MESOS_ATTRIBUTES=rack:r1"}
	m.Start().AwaitLog("ports")
	m.Has("resource cpu=4", "resource resource.muster.internal/gpus=2", "label attribute.muster.internal/rack=r1")
}

func TestRenamedInventoryColumnHoldsItsKeys(t *testing.T) {
	m := rig.Shared(t).Machine("renamed", "inventory: hosts.csv\nlabels: {zone: '${inventory-zone}', rack: '${inventory-rack}'}")
	m.Write("hosts.csv", "host,zone,rack\nrenamed,a,r1\n")
	m.Start()
	end := m.Always("label zone=a")
	m.Write("hosts.csv", "host,az,rack\nrenamed,a,\n")
	m.Await("no label rack")
	end()
}
