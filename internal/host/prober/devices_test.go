package prober

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/test/hosttree"
)

const learnAfter = 10 * time.Minute

func slot(n int) string { return fmt.Sprintf("0000:%02x:00.0", 0x10+n) }

func pci(n int, file string) string { return "sys/bus/pci/devices/" + slot(n) + "/" + file }

func card(n int, class, model string, width int, files map[string]string) hosttree.Card {
	return hosttree.Card{Path: slot(n), Class: class, Model: model, Width: width, Files: files}
}

func h100(n, width int) hosttree.Card { return card(n, "0302", "10de:2330", width, nil) }

// The slots of a small server.
const (
	wideGPU = iota
	narrowGPU
	desktopGPU
	radeon
	drive
	usedNIC
	unusedNIC
	adapter
	console
	free
)

const (
	eth0   = "sys/class/net/eth0/"
	eth1   = "sys/class/net/eth1/"
	ibPort = "sys/class/infiniband/mlx5_0/ports/1/"
)

func (m *machine) memory(gib float64) {
	m.write("proc/meminfo", fmt.Sprintf("MemTotal: %.0f kB", gib*(1<<20)))
}

// learn runs the probe until it has learnt what is there, all of which must pass.
func (m *machine) learn() {
	m.t.Helper()
	m.want(probe.Passing, "")
	time.Sleep(learnAfter)
	m.want(probe.Passing, "")
}

// withServer runs a test on a small server that has been learnt, after any changes.
func withServer(t *testing.T, test func(m *machine), changes ...func(m *machine)) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, probe.Devices{LearnAfter: learnAfter})
		m.plug(h100(wideGPU, 16), h100(narrowGPU, 8), card(desktopGPU, "0300", "10de:2684", 16, nil), card(radeon, "0300", "1002:6617", 8, nil),
			card(drive, "0108", "144d:a80a", 4, hosttree.NVMe("nvme0")), card(console, "0300", "1a03:2000", 1, nil),
			card(usedNIC, "0200", "8086:159b", 8, hosttree.Ethernet("eth0", 25000)), card(unusedNIC, "0200", "8086:159b", 8, hosttree.Ethernet("eth1", -1)),
			card(adapter, "0207", "15b3:1021", 16, hosttree.InfiniBand("mlx5_0")))
		m.write(pci(narrowGPU, "max_link_width"), "16", eth1+"carrier", "0")
		m.memory(503)
		for _, change := range changes {
			change(m)
		}
		m.learn()
		test(m)
	})
}

func writing(pairs ...string) func(*machine) { return func(m *machine) { m.write(pairs...) } }

func unplugging(n int) func(*machine) { return func(m *machine) { m.unplug(slot(n)) } }

func replacing(n int, with ...hosttree.Card) func(*machine) {
	return func(m *machine) {
		m.unplug(slot(n))
		m.plug(with...)
	}
}

func TestDevicesFaults(t *testing.T) {
	for message, change := range map[string]func(*machine){
		"GPU 10de:2330 at 0000:10:00.0 is gone: 3 of 4":                             unplugging(wideGPU),
		"GPU 10de:2330 at 0000:11:00.0 does not answer: 3 of 4":                     writing(pci(narrowGPU, "config"), "\xff\xff\xff\xff"),
		"NVMe drive 144d:a80a at 0000:14:00.0 is gone: 0 of 1":                      unplugging(drive),
		"network card 8086:159b at 0000:15:00.0 is gone: 2 of 3":                    unplugging(usedNIC),
		"GPU 10de:2330 at 0000:10:00.0 has a PCIe link of x8, and had x16":          writing(pci(wideGPU, "current_link_width"), "8", pci(wideGPU, "current_link_speed"), "2.5 GT/s PCIe"),
		"GPU 10de:2684 at 0000:12:00.0 has a PCIe link of x4, and had x16":          writing(pci(desktopGPU, "current_link_width"), "4"),
		"Ethernet port eth0 at 0000:15:00.0 is down":                                writing(eth0+"carrier", "0", eth0+"speed", "-1"),
		"Ethernet port eth0 at 0000:15:00.0 runs at 2.5 Gb/s, and ran at 25":        writing(eth0+"speed", "2500"),
		"InfiniBand port mlx5_0/1 at 0000:17:00.0 is down":                          writing(ibPort+"state", "2: INIT"),
		"InfiniBand port mlx5_0/1 at 0000:17:00.0 runs at 200 Gb/s, and ran at 400": writing(ibPort+"rate", "200 Gb/sec (2X NDR)"),
		"memory has shrunk to 487 GiB from 503 GiB":                                 func(m *machine) { m.memory(487) },
	} {
		t.Run(message, func(t *testing.T) {
			withServer(t, func(m *machine) {
				change(m)
				equal(m.t, message, m.run().Message)
				// A fault is never learnt, however long it lasts.
				writes := m.writes
				for range 3 {
					time.Sleep(24 * time.Hour)
					m.want(probe.Failing, message)
				}
				equal(m.t, writes, m.writes)
				m.host.Past.Accept = true
				m.want(probe.Passing, "")
				m.learn()
			})
		})
	}
}

func TestWhatIsNoFaultInDevices(t *testing.T) {
	transient := func(c hosttree.Card) func(*machine) {
		return func(m *machine) {
			m.plug(c)
			m.learn()
			m.unplug(slot(free))
		}
	}
	with := func(files map[string]string, name, text string) map[string]string {
		files[name] = text
		return files
	}
	for name, change := range map[string]func(*machine){
		"a link that was always narrow, and a port that was never used": func(*machine) {},
		"a GPU's link slows":           writing(pci(wideGPU, "current_link_speed"), "2.5 GT/s PCIe"),
		"an idle GPU gives up lanes":   writing(pci(desktopGPU, "current_link_width"), "1", pci(desktopGPU, "current_link_speed"), "2.5 GT/s PCIe"),
		"a Radeon does, at full speed": writing(pci(radeon, "current_link_width"), "1"),
		"a width has no value":         writing(pci(drive, "current_link_width"), "255"),
		"a GPU is suspended":           writing(pci(wideGPU, "power/runtime_status"), "suspended", pci(wideGPU, "current_link_width"), "1", pci(wideGPU, "config"), "\xff\xff"),
		"a network card is suspended":  writing(pci(usedNIC, "power/runtime_status"), "suspended", eth0+"carrier", "0"),
		"the console is turned off":    unplugging(console),

		"a card moves to a narrower slot": replacing(wideGPU, h100(free, 8)),
		"a better card takes its slot":    replacing(usedNIC, card(usedNIC, "0200", "15b3:101d", 4, hosttree.Ethernet("eth0", 100_000))),
		"a better card in another slot":   replacing(drive, card(free, "0108", "1344:51c3", 4, nil)),
		"the buses are renumbered": func(m *machine) {
			replacing(wideGPU, h100(wideGPU, 8))(m)
			replacing(narrowGPU, h100(free, 16))(m)
		},
		"a card loses a second function": func(m *machine) {
			m.plug(hosttree.Card{Path: "0000:15:00.1", Class: "0200", Model: "8086:159b", Width: 8, Files: hosttree.Ethernet("eth2", 25000)})
			m.learn()
			m.unplug("0000:15:00.1")
		},
		"a virtual function goes": transient(card(free, "0200", "8086:1889", 8, with(hosttree.Ethernet("eth0v0", 25000), "physfn", ""))),
		"a removable drive goes":  transient(card(free, "0108", "144d:a808", 4, map[string]string{"removable": "removable"})),
		"a cloud's disk goes":     transient(card(free, "0108", "1d0f:8061", 4, nil)),
		"a card is there briefly": func(m *machine) {
			for range 3 {
				m.plug(h100(free, 16))
				m.want(probe.Passing, "")
				time.Sleep(learnAfter - time.Second)
				m.want(probe.Passing, "")
				m.unplug(slot(free))
				m.want(probe.Passing, "")
			}
		},

		"an interface is renamed":         replacing(usedNIC, card(usedNIC, "0200", "8086:159b", 8, hosttree.Ethernet("uplink", 25000))),
		"an interface is set down":        writing(eth0+"flags", "0x1002", eth0+"carrier", "0"),
		"an interface moves into a pod":   replacing(usedNIC, card(usedNIC, "0200", "8086:159b", 8, nil)),
		"an adapter's driver is unloaded": replacing(adapter, card(adapter, "0207", "15b3:1021", 16, nil)),
		"a port's speed is not known":     writing(eth0+"speed", "-1"),
		"a cable moves to the other port": writing(eth0+"carrier", "0", eth1+"carrier", "1", eth1+"speed", "25000"),
		"a pod's virtual function goes down": func(m *machine) {
			m.plug(card(usedNIC, "0200", "8086:159b", 8, with(hosttree.Ethernet("rep0", 25000), "net/rep0/phys_port_name", "pf0vf0")))
			m.learn()
			m.write("sys/class/net/rep0/carrier", "0")
		},
		"a virtual interface goes down": func(m *machine) {
			m.write("sys/class/net/veth0/carrier", "1")
			m.learn()
			m.write("sys/class/net/veth0/carrier", "0")
		},

		"a new kernel keeps more memory": func(m *machine) { m.memory(495) },
		"a crash kernel is reserved": func(m *machine) {
			m.memory(487)
			m.write("sys/kernel/kexec_crash_size", fmt.Sprint(16<<30))
		},
		"a GPU's memory goes offline": func(m *machine) {
			const nodes = "sys/devices/system/node/"
			m.memory(599)
			m.write(nodes+"has_cpu", "0", nodes+"has_memory", "0-1", nodes+"node0/cpulist", "0-71", nodes+"node1/cpulist", "",
				nodes+"node1/meminfo", fmt.Sprintf("Node 1 MemTotal:  %d kB\nNode 1 MemFree: 1 kB", 96<<20))
			m.learn()
			m.memory(503)
			m.write(nodes+"has_memory", "0")
		},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(m *machine) {
				change(m)
				m.learn()
				writes := m.writes
				m.learn()
				equal(m.t, writes, m.writes)
			})
		})
	}
}

func TestAVirtualMachineIsJudgedByItsGPUs(t *testing.T) {
	for name, virtual := range map[string]func(*machine){
		"x86": writing("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor lm"),
		"Arm": writing("proc/cpuinfo", "processor\t: 0\nFeatures\t: fp", "sys/class/dmi/id/sys_vendor", "QEMU"),
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(m *machine) {
				m.unplug(slot(drive))
				m.unplug(slot(usedNIC))
				m.memory(250)
				m.learn()
				m.unplug(slot(wideGPU))
				m.want(probe.Failing, "is gone: 3 of 4")
			}, virtual)
		})
	}
}

func TestDevicesLearnsWhatIsBetter(t *testing.T) {
	withServer(t, func(m *machine) {
		m.write(pci(narrowGPU, "current_link_width"), "16", eth1+"carrier", "1")
		replacing(drive, card(free, "0108", "1344:51c3", 4, nil))(m)
		m.learn()
		m.write(pci(narrowGPU, "current_link_width"), "8", eth1+"carrier", "0")
		m.unplug(slot(free))
		equal(t, "NVMe drive 1344:51c3 at 0000:19:00.0 is gone: 0 of 1; GPU 10de:2330 at 0000:11:00.0 has a PCIe link of x8, and had x16; "+
			"Ethernet port eth1 at 0000:16:00.0 is down", m.run().Message)
	})
}

func TestDevicesPassesOnceTheMachineIsMended(t *testing.T) {
	withServer(t, func(m *machine) {
		m.unplug(slot(usedNIC))
		m.want(probe.Failing, "is gone")
		m.plug(card(usedNIC, "0200", "8086:159b", 8, hosttree.Ethernet("eth0", 25000)))
		m.write(eth0+"carrier", "0")
		m.want(probe.Failing, "is down") // the port was not forgotten with its card
		m.write(eth0+"carrier", "1")
		m.want(probe.Passing, "nothing is missing: 4 GPUs, 1 NVMe drive, 3 network cards, 1 InfiniBand port, 1 Ethernet port")
	})
}

func TestAClearAcceptsTheMachineAtOnce(t *testing.T) {
	withServer(t, func(m *machine) {
		m.unplug(slot(wideGPU))
		m.host.Past.Accept = true
		m.want(probe.Passing, "3 GPUs")
		m.unplug(slot(narrowGPU))
		m.want(probe.Failing, "is gone: 2 of 3")
	})
}

func TestANarrowLinkIsNotMendedBySleep(t *testing.T) {
	withServer(t, func(m *machine) {
		m.write(pci(drive, "current_link_width"), "1")
		m.want(probe.Failing, "x1, and had x4")
		m.write(pci(drive, "power/runtime_status"), "suspended")
		m.want(probe.Failing, "was last below x4")
		m.write(pci(drive, "power/runtime_status"), "active", pci(drive, "current_link_width"), "4")
		m.want(probe.Passing, "")
	})
}

func TestPortsGetTimeToComeUpAfterABoot(t *testing.T) {
	withServer(t, func(m *machine) {
		m.write("proc/uptime", "42.10 80.00", ibPort+"state", "2: INIT")
		m.want(probe.Undecided, "just booted")
		m.write("proc/uptime", "300.00 600.00", ibPort+"state", "4: ACTIVE", eth0+"carrier", "0")
		m.want(probe.Failing, "is down")
		// Nor does a reboot end the fault, before the interface is set up.
		m.write("proc/uptime", "9.00 1.00", eth0+"flags", "0x1002")
		m.want(probe.Undecided, "not set up yet")
		m.unplug(slot(wideGPU))
		m.want(probe.Failing, "is gone")
	})
}

func TestWhatDevicesCannotReadIsNotGone(t *testing.T) {
	withServer(t, func(m *machine) {
		writes := m.writes
		m.write(pci(wideGPU, "class"), "junk")
		m.want(probe.Unknown, `class is "junk"`)
		m.remove("sys/devices") // only a part of /sys is mounted
		m.want(probe.Unknown, "no such file")
		m.remove("sys")
		m.write("sys/", "")
		m.want(probe.Unknown, "is empty")
		equal(t, writes, m.writes)
	})
}

func TestDevicesOnALargeServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t, probe.Devices{LearnAfter: learnAfter})
		must(t, hosttree.GPUServer(m.host.Root))
		m.learn()
		if size := len(m.host.Past.Notes); size > 2048 {
			t.Errorf("the notes have %d bytes", size)
		}
		m.unplug(hosttree.GPUAddress(2))
		m.write("sys/bus/pci/devices/0000:51:00.0/current_link_width", "4")
		equal(t, "GPU 10de:2330 at 0000:33:00.0 is gone: 7 of 8; PCIe switch 1000:c030 at 0000:51:00.0 has a PCIe link of x4, and had x16", m.run().Message)
	})
}

// Agents store notes, so a later release must read these.
func TestDevicesReadsStoredNotes(t *testing.T) {
	m := newMachine(t, probe.Devices{LearnAfter: learnAfter})
	m.host.Past.Notes = `{"virtual":false,"best":["gpu 10de:2330 0000:3b:00.0 16 faulty","memory - - 65536","of a later release"],"learning":{"nvme 144d:a80a 0000:14:00.0 4":1}}`
	m.plug(card(drive, "0108", "144d:a80a", 4, nil))
	m.want(probe.Failing, "GPU 10de:2330 at 0000:3b:00.0 is gone: 0 of 1; memory has shrunk to 8 GiB from 64 GiB")
	m.unplug(slot(drive))
	m.want(probe.Failing, "NVMe drive")
}

// Whatever the notes and the files hold, a machine passes once it has been accepted.
func FuzzDevices(f *testing.F) {
	f.Add(`{"best":["eth - eth0/0 1 faulty","gpu 10de:2330 0000:10:00.0 32","switch a b 2"]}`, "63", "-1", "1e99 Gb/sec")
	f.Add(`{"best":[""],"learning":{"":0}}`, "0x10", "4294967295", "MemTotal: -5")
	f.Fuzz(func(t *testing.T, notes, width, speed, rate string) {
		m := newMachine(t, probe.Devices{LearnAfter: learnAfter})
		m.plug(h100(0, 16), card(1, "0200", "8086:159b", 8, hosttree.Ethernet("eth0", 1000)), card(2, "0207", "15b3:1021", 16, hosttree.InfiniBand("mlx5_0")))
		m.write(pci(0, "current_link_width"), width, eth0+"speed", speed, eth0+"phys_port_name", strings.ToValidUTF8(speed, ""), ibPort+"rate", rate)
		must(t, os.WriteFile(m.path("proc/meminfo"), []byte(rate), 0o644))
		m.host.Past.Notes = probe.Notes(notes)
		m.run()
		m.host.Past.Accept = true
		m.want(probe.Passing, "")
		m.want(probe.Passing, "")
	})
}
