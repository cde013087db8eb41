package prober

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/test/hosttree"
)

func TestSysfsJudgesEveryMatch(t *testing.T) {
	const aer = "TLP 3\nTOTAL_ERR_FATAL_X 9\nTOTAL_ERR_FATAL 2"
	zero, four := new(0.0), new(400.0)
	for _, c := range []struct {
		p       probe.Sysfs
		a, b    string
		state   probe.State
		message string
	}{
		{probe.Sysfs{Equals: []string{"up"}}, "up", "up", probe.Passing, "x/*/v: as expected in 2 files"},
		{probe.Sysfs{Equals: []string{"up", "going back"}}, "going back", "down", probe.Failing, `x/b/v is "down", not up or going back`},
		{probe.Sysfs{Equals: []string{"up"}}, "", "backup", probe.Failing, `x/a/v is "", not up; x/b/v is "backup", not up`},
		{probe.Sysfs{Max: zero}, "0", "1", probe.Failing, "x/b/v is 1, above 0"},
		{probe.Sysfs{Max: zero}, "-1", "0x0", probe.Passing, ""},
		{probe.Sysfs{Max: zero}, "0", "0x1f", probe.Failing, "above 0"},
		{probe.Sysfs{Min: four}, "400 Gb/sec (4X NDR)", "2.5 Gb/sec (1X SDR)", probe.Failing, "x/b/v is 2.5 Gb/sec (1X SDR), below 400"},
		{probe.Sysfs{Min: new(4.0), Max: new(4.0)}, "4: ACTIVE", "4", probe.Passing, ""},
		{probe.Sysfs{Max: zero}, "0", "NaN", probe.Unknown, `x/b/v is "NaN", which is not a number`},
		{probe.Sysfs{Max: zero}, "1", "junk", probe.Failing, "x/a/v is 1"},
		{probe.Sysfs{Max: zero}, "0", "N/A (no PMA)", probe.Passing, "1 file"},
		{probe.Sysfs{Max: zero}, "N/A (no PMA)", "N/A (no PMA)", probe.Unknown, "without a value"},
		{probe.Sysfs{Field: "TOTAL_ERR_FATAL", Max: zero}, aer, "TOTAL_ERR_FATAL 0", probe.Failing, "x/a/v TOTAL_ERR_FATAL is 2, above 0"},
		{probe.Sysfs{Field: "ue", Max: zero}, "ue: 0\nce: 7", "ce: 1\nue: 0", probe.Passing, ""},
		{probe.Sysfs{Field: "ue:", Max: zero}, "ue: 0", "Query currently inaccessible", probe.Unknown, "x/b/v has no line ue"},
		{probe.Sysfs{Field: "DRIVER", Equals: []string{"nvme"}}, "DRIVER=nvme", "A=b\nDRIVER=nvme", probe.Passing, ""},
	} {
		c.p.Path = "x/*/v"
		m := newMachine(t, c.p)
		m.write("sys/x/a/v", c.a, "sys/x/b/v", c.b, "sys/x/c/other", "", "sys/x/file", "")
		m.want(c.state, c.message)
		equal(t, c.state == probe.Failing, m.writes > 0)
	}
}

func TestAFileThatFailsAndGoesIsNotMended(t *testing.T) {
	const a, b, c = "sys/x/a/v", "sys/x/b/v", "sys/x/c/v"
	for name, mend := range map[string]func(*machine){
		"it comes back":     func(m *machine) { m.write(b, "live") },
		"another stands in": func(m *machine) { m.write(c, "live") },
		"a clear":           func(m *machine) { m.host.Past.Accept = true },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, probe.Sysfs{Path: "x/*/v", Equals: []string{"live"}})
			m.write(a, "live", b, "live", c, "live")
			m.want(probe.Passing, "3 files")
			m.remove(c) // which had not failed
			m.want(probe.Passing, "2 files")
			m.write(b, "dead")
			m.want(probe.Failing, "dead")
			m.write(b, "N/A")
			m.want(probe.Unknown, "x/b/v failed, and has no value now")
			m.remove(b)
			m.want(probe.Failing, "x/b/v failed, and is gone")
			m.write("proc/sys/kernel/random/boot_id", "another")
			m.want(probe.Failing, "x/b/v failed, and is gone")
			equal(t, 1, m.writes)
			mend(m)
			m.want(probe.Passing, "")
			equal(t, probe.NoNotes, m.host.Past.Notes)
		})
	}
}

func TestACounterThatFailsAndGoesIsNotMended(t *testing.T) {
	withCounter(t, func(m *machine, set func(int)) {
		m.write("sys/devices/system/edac/mc/mc1/ce_count", "0")
		set(120)
		m.want(probe.Failing, "rose by 20")
		m.remove(errorCount)
		m.want(probe.Failing, "mc0/ce_count failed, and is gone")
	})
}

func TestSysfsWithNothingToRead(t *testing.T) {
	p := probe.Sysfs{Path: "block/md*/md/degraded", Max: new(0.0)}
	m := newMachine(t, p)
	m.want(probe.Unknown, "nothing matches /sys/block/md*/md/degraded; with optional: true")
	p.Optional = true
	m.probe = p
	m.want(probe.NotApplicable, "nothing matches")
	m.trap("sys/block/md0/md/degraded")
	m.want(probe.Unknown, "read /sys/block/md0/md/degraded: is a directory")

	// Not seeing /sys is not lacking the hardware.
	m.remove("sys")
	m.want(probe.Unknown, "/sys")
	m.write("sys/", "")
	m.want(probe.Unknown, "is empty")
}

func TestSysfsCountsTheFaultsThatDoNotFit(t *testing.T) {
	m := newMachine(t, probe.Sysfs{Path: "x/*", Max: new(0.0)})
	for n := range 100 {
		m.write(fmt.Sprintf("sys/x/%03d", n), "1")
	}
	m.want(probe.Failing, "x/046 is 1, above 0; and 53 more")
}

func TestSysfsRefusesAGlobThatRunsAway(t *testing.T) {
	m := newMachine(t, probe.Sysfs{Path: "x/*/*/*/*/*/*", Max: new(0.0)})
	m.write("sys/x/", "")
	for n := range 20 {
		must(t, os.Symlink(".", m.path(fmt.Sprint("sys/x/", n))))
	}
	m.want(probe.Unknown, "more than the limit")
}

func TestSysfsLeavesSomeDevicesAlone(t *testing.T) {
	for name, c := range map[string]struct{ path, left, because, value string }{
		"a sleeping card":       {"bus/pci/devices/*/current_link_width", "current_link_width", "power/runtime_status", "suspended"},
		"its interface":         {"class/net/*/speed", "net/eth1/speed", "power/runtime_status", "suspended"},
		"a virtual function":    {"class/net/*/speed", "net/eth1/speed", "physfn", ""},
		"its representor":       {"class/net/*/speed", "net/eth1/speed", "net/eth1/phys_port_name", "pf0vf3"},
		"a port that is unused": {"class/infiniband/*/ports/*/counters/*", "infiniband/ib1/ports/1/counters/link_downed", "infiniband/ib1/ports/1/state", "1: DOWN"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, probe.Sysfs{Path: c.path, Min: new(0.0)})
			for n := range 2 {
				m.plug(card(n, "0200", "15b3:1021", 16, hosttree.Ethernet(fmt.Sprint("eth", n), 1000)))
				m.plug(card(n, "0200", "15b3:1021", 16, hosttree.InfiniBand(fmt.Sprint("ib", n))))
			}
			m.trap(pci(1, c.left))
			m.want(probe.Unknown, "is a directory")
			m.write(pci(1, c.because), c.value)
			m.want(probe.Passing, "1 file")
		})
	}
}

const errorCount = "sys/devices/system/edac/mc/mc0/ce_count"

// withCounter runs a test on a machine whose counter was at 100 when muster first saw it.
func withCounter(t *testing.T, test func(m *machine, set func(int))) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, probe.Sysfs{Path: "devices/system/edac/mc/mc*/ce_count", MaxRise: 9, Within: 24 * time.Hour})
		set := func(n int) { m.write(errorCount, strconv.Itoa(n)) }
		set(100)
		m.want(probe.Passing, "")
		test(m, set)
	})
}

func TestARiseCountsForItsWindow(t *testing.T) {
	withCounter(t, func(m *machine, set func(int)) {
		time.Sleep(100 * time.Hour)
		set(105)
		m.want(probe.Passing, "")
		time.Sleep(10 * time.Hour)
		set(109)
		m.want(probe.Passing, "")
		set(110)
		m.want(probe.Failing, "mc0/ce_count rose by 10 within 24h, more than 9")
		writes := m.writes
		time.Sleep(14 * time.Hour)
		m.want(probe.Failing, "rose by 10")
		time.Sleep(time.Second)
		m.want(probe.Passing, "")
		equal(t, writes+1, m.writes) // to forget that it failed
	})
}

func TestASlowRiseIsNoFault(t *testing.T) {
	withCounter(t, func(m *machine, set func(int)) {
		for n := range 100 {
			time.Sleep(3 * time.Hour)
			set(101 + n)
			m.want(probe.Passing, "")
		}
		if size := len(m.host.Past.Notes); size > 500 {
			t.Errorf("the notes have grown to %d bytes", size)
		}
	})
}

func TestACounterThatNeverStopsCostsFewWrites(t *testing.T) {
	withCounter(t, func(m *machine, set func(int)) {
		for n := range 24 * 6 {
			time.Sleep(10 * time.Minute)
			set(200 + 50*n)
			m.want(probe.Failing, "rose by")
		}
		equal(t, 1+risesPerWindow, m.writes)
	})
}

func TestWhatIsNoRise(t *testing.T) {
	withCounter(t, func(m *machine, set func(int)) {
		time.Sleep(1000 * time.Hour) // a counter that has saturated is steady
		m.want(probe.Passing, "")
		equal(t, 1, m.writes)
		set(3) // it was reset
		m.want(probe.Passing, "")
		m.write("sys/devices/system/edac/mc/mc1/ce_count", "5000") // another appears
		m.want(probe.Passing, "2 files")
		m.write("proc/sys/kernel/random/boot_id", "another")
		set(50)
		m.want(probe.Passing, "")
		set(60)
		m.want(probe.Failing, "rose by 10")
	})
}

func TestARiseOutlastsAResetAndAFailedReadButNotAClear(t *testing.T) {
	withCounter(t, func(m *machine, set func(int)) {
		set(120)
		m.want(probe.Failing, "rose by 20")
		set(0)
		m.want(probe.Failing, "rose by 20")
		m.write(errorCount, "junk")
		m.want(probe.Failing, "rose by 20")
		set(7)
		m.host.Past.Accept = true
		m.want(probe.Passing, "")
		set(17)
		m.want(probe.Failing, "rose by 10")
	})
}

func TestAFlapCountsWhenThePortComesBack(t *testing.T) {
	const port = "sys/class/infiniband/ib0/ports/1/"
	m := newMachine(t, probe.Sysfs{Path: "class/infiniband/*/ports/*/counters/link_downed", Within: time.Hour, Optional: true})
	m.plug(card(0, "0207", "15b3:1021", 16, hosttree.InfiniBand("ib0")))
	m.want(probe.Passing, "")
	m.write(port+"state", "1: DOWN", port+"counters/link_downed", "1")
	m.want(probe.NotApplicable, "")
	m.write(port+"state", "4: ACTIVE")
	m.want(probe.Failing, "rose by 1 within 1h")
}

func TestPodsInterfacesCostNoWrite(t *testing.T) {
	m := newMachine(t, probe.Sysfs{Path: "class/net/*/carrier_down_count", Within: time.Hour})
	m.plug(card(0, "0200", "8086:1521", 4, hosttree.Ethernet("eth0", 1000)))
	m.want(probe.Passing, "1 file")
	m.write("sys/class/net/veth1/carrier_down_count", "1")
	m.want(probe.Passing, "1 file")
	equal(t, 1, m.writes)
}

func FuzzSysfs(f *testing.F) {
	f.Add("ue: 3\nce: 0", "ue", `{"of":"x/* ue","values":{"a":1},"rises":{"a":[{"at":99999999999,"by":18446744073709551615}]}}`)
	f.Add("18446744073709551615", "", `{"values":null,"rises":{"a":[]}}`)
	f.Fuzz(func(t *testing.T, text, field, notes string) {
		m := newMachine(t, probe.Sysfs{Path: "x/*", Field: field, Max: new(5.0), Within: time.Hour})
		m.write("sys/x/a", text)
		m.host.Past.Notes = probe.Notes(notes)
		first := m.run()
		if first.Notes != "" && !json.Valid([]byte(first.Notes)) {
			t.Errorf("the notes are not JSON: %s", first.Notes)
		}
		equal(t, first, m.run())
	})
}
