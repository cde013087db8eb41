//go:build vm

package vm_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// hardwareChecks are the shipped ones, in a hurry.
const hardwareChecks = `
  - {name: devices, devices: {learnAfter: 1s}, interval: 1s, taint: "example.com/hardware:NoSchedule"}
  - {name: pcie-errors, interval: 1s}
  - {name: bonds, interval: 1s}
  - {name: raid, interval: 1s}
  - {name: nvme-health, interval: 1s, failureThreshold: 1}
  - {name: scratch, mount: {path: /scratch, writable: true}, interval: 500ms, condition: ScratchWritable}
`

const hardwareTainted = "taint example.com/hardware:NoSchedule"

// hardware returns QEMU's arguments for two NVMe drives, two disks for an array,
// a spare network card and an empty PCIe slot.
func (g *guest) hardware() []string {
	// On a virtual machine, devices expects drives to come and go.
	args := []string{"-machine", "q35", "-cpu", "qemu64,-hypervisor"}
	for n := range 3 {
		args = append(args, "-device", fmt.Sprintf("pcie-root-port,id=slot%d,chassis=1,slot=%[1]d,addr=1%[1]d", n))
	}
	const blank = "driver=null-co,read-zeroes=on,size=8M"
	return append(args,
		"-drive", "if=none,id=scratch-disk,format=raw,file="+g.path("scratch.img"), "-device", "nvme,id=scratch,bus=slot0,serial=SCRATCH,drive=scratch-disk",
		"-drive", "if=none,id=worn-disk,"+blank, "-device", "nvme,id=worn,bus=slot1,serial=WORN,drive=worn-disk",
		"-drive", "if=virtio,"+blank, "-drive", "if=virtio,"+blank,
		"-netdev", "hubport,id=nowhere,hubid=0", "-device", "virtio-net-pci,id=spare,netdev=nowhere,addr=13,speed=25000,duplex=full",
	)
}

// awaitFault waits until a condition is False, with text in its message.
func (g *guest) awaitFault(condition corev1.NodeConditionType, text string) {
	g.T.Helper()
	g.Eventually(func() error {
		if c := g.Condition(condition); c.Status != corev1.ConditionFalse || !strings.Contains(c.Message, text) {
			return fmt.Errorf("%s is %s: %q; want False: %q", condition, c.Status, c.Message, text)
		}
		return nil
	})
}

func hasSoundHardware(g *guest) {
	g.Await("condition DevicesHealthy=True", "condition PCIeHealthy=True", "condition NVMeHealthy=True", "condition EthernetHealthy=True")
	g.Has("no condition RAIDHealthy", "no condition BondsHealthy", "no condition InfiniBandHealthy", "no condition GPUHealthy")
	g.awaitOutput("muster facts", "firmware-1b36_0010.version")
	// A new user namespace can open the drive, and has no CAP_SYS_ADMIN over it.
	g.awaitOutput("unshare -U muster plan --offline --config /usr/share/muster/checks/nvme.yaml", "needs the drives in /dev and CAP_SYS_ADMIN")
}

func seesALinkGoDown(g *guest) {
	g.run("modprobe bonding miimon=100 && echo +eth1 >/sys/class/net/bond0/bonding/slaves && ip link set bond0 up")
	g.Await("condition BondsHealthy=True")
	g.Eventually(func() error {
		if notes := g.Get().Annotations["muster.internal/state"]; !strings.Contains(notes, ` 25000"`) || strings.Contains(notes, "learning") {
			return fmt.Errorf("the port has not been learnt: %s", notes)
		}
		return nil
	})
	g.monitor("set_link spare off")
	g.awaitFault("DevicesHealthy", "Ethernet port eth1 at 0000:00:13.0 is down")
	g.awaitFault("BondsHealthy", `class/net/eth1/bonding_slave/mii_status is "down"`)
	// Leaving the bond sets the interface down, which is an admin's doing.
	g.run("echo -eth1 >/sys/class/net/bond0/bonding/slaves")
	g.Await("condition DevicesHealthy=True", "no "+hardwareTainted)
}

func seesFailingParts(g *guest) {
	g.run("modprobe raid1 && echo md0 >/sys/module/md_mod/parameters/new_array && cd /sys/block/md0/md")
	g.run("echo none >metadata_version && echo raid1 >level && echo 2 >raid_disks && echo 4096 >component_size && echo none >resync_start")
	g.run("n=0; for disk in vdb vdc; do cat /sys/block/$disk/dev >new_dev && echo $n >dev-$disk/slot; n=1; done; echo active >array_state")
	g.Await("condition RAIDHealthy=True")
	g.run("echo faulty >dev-vdc/state && cd /")
	g.awaitFault("RAIDHealthy", "block/md0/md/degraded is 1")

	g.monitor("qom-set /machine/peripheral/worn smart_critical_warning 4")
	g.awaitFault("NVMeHealthy", "WORN, 0000:02:00.0): its reliability is degraded")

	const dataLinkProtocolError = "0x10"
	g.monitor("pcie_aer_inject_error slot2 " + dataLinkProtocolError)
	g.awaitFault("PCIeHealthy", "0000:00:12.0/aer_dev_fatal TOTAL_ERR_FATAL is 1")
}

const driveIsGone = "NVMe drive 1b36:0010 at 0000:01:00.0 is gone: 1 of 2"

func missesADrive(g *guest) {
	g.run("mkdir /scratch && mount -t ext4 /dev/$(cd /sys/bus/pci/devices/0000:01:00.0/nvme && echo *)n1 /scratch")
	g.Await("condition ScratchWritable=True")
	g.monitor("device_del scratch")
	g.awaitFault("DevicesHealthy", driveIsGone)
	g.awaitFault("ScratchWritable", "/scratch (ext4)")
	g.Await(hardwareTainted)
	g.run("grep ' /scratch ' /proc/mounts")
}

func stillMissesTheDrive(g *guest) {
	g.awaitOutput("muster status", driveIsGone)
	g.Has(hardwareTainted)
	g.Muster("clear", g.Name, "--check", "devices").Expect(0)
	g.Await("condition DevicesHealthy=True", "no "+hardwareTainted)
}
