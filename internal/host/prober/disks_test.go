package prober

import (
	"os"
	"path/filepath"
	"testing"
)

func TestWhichDisksAreTheHostsOwn(t *testing.T) {
	const sata, iscsi = "devices/pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0", "devices/platform/host5/session2/target5:0:0/5:0:0:1"
	host := hostWith(t, map[string]string{
		"sys/block/sda":                 "->../" + sata + "/block/sda",
		"sys/block/sdq":                 "->../" + iscsi + "/block/sdq",
		"sys/block/sdr":                 "->../devices/platform/host6/session3/target6:0:0/6:0:0:1/block/sdr",
		"sys/block/sds":                 "->../devices/pci0000:00/0000:00:14.0/usb1/1-1/host7/block/sds",
		"sys/block/dm-0/slaves/sda2":    "",
		"sys/block/dm-1/slaves/sdq":     "",
		"sys/block/dm-2/slaves/sdr1":    "",
		"sys/bus/scsi/devices/0:0:0:0":  "->../../../" + sata,
		"sys/bus/scsi/devices/5:0:0:1":  "->../../../" + iscsi,
		"sys/class/nvme/nvme0":          "->../../devices/pci0000:00/0000:00:1d.0/nvme/nvme0",
		"sys/class/nvme/nvme1":          "->../../devices/virtual/nvme-fabrics/ctl/nvme1",
		"sys/class/iscsi_transport/tcp": "",
		"sys/dev/block/253:1":           "->../../block/dm-1",
		"sys/dev/block/253:2":           "->../../block/dm-2",
		"proc/1/mountinfo": "1 0 253:2 / / rw - xfs /dev/dm-2 rw\n" +
			"2 1 253:1 / /var/lib/kubelet/plugins/kubernetes.io/csi/a/globalmount rw - ext4 /dev/dm-1 rw\n",
	})
	d := disks{host: host}
	d.survey()
	must(t, os.Remove(filepath.Join(host.Root, "sys/block/sda")))
	for line, want := range map[string]bool{
		"I/O error, dev sda, sector 64":                false, // though it has just gone
		"I/O error, dev sdq, sector 64":                true,
		"I/O error, dev sdr, sector 64":                false, // the root is on it
		"I/O error, dev sds, sector 64":                true,
		"I/O error, dev nvme0n1, sector 64":            false,
		"I/O error, dev nvme0c1n1, sector 64":          true,
		"nvme nvme1: Removing after probe failure":     true,
		"sd 0:0:0:0: Device offlined":                  false,
		"sd 5:0:0:1: Device offlined":                  true,
		"XFS (dm-0): Shutting down filesystem":         false,
		"XFS (dm-1): Shutting down filesystem":         true,
		"XFS (dm-2): Shutting down filesystem":         false,
		"EXT4-fs (sdq1): shut down requested (2)":      true,
		"EXT4-fs (sdz1): shut down requested (2)":      true, // never seen, on a host with iSCSI
		"md/raid0md3: Disk failure on sda1 detected":   false,
		"EXT4-fs (mmcblk0p2): shut down requested (2)": false,
	} {
		if got := d.isForeign([]byte(line)); got != want {
			t.Errorf("%s: foreign is %v", line, got)
		}
	}
	plain := disks{host: hostWith(t, map[string]string{"sys/block/sda/size": ""})}
	equal(t, false, plain.isForeign([]byte("EXT4-fs (sdz1): shut down requested (2)")))
	equal(t, true, plain.isForeign([]byte("EXT4-fs (rbd0): shut down requested (2)")))
}
