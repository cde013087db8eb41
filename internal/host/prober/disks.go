package prober

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// diskNames finds a disk in a line of the kernel's, and says where under /sys its link is.
var diskNames = sync.OnceValue(func() []diskName {
	return []diskName{
		{regexp.MustCompile(`^sd (\d+:\d+:\d+:\d+):`), "bus/scsi/devices/"},
		{regexp.MustCompile(`\b((?:sd|vd|xvd)[a-z]+)\d*\b`), "block/"},
		{regexp.MustCompile(`\bnvme(?:\d+c)?(\d+)`), "class/nvme/nvme"}, // a drive goes by its controller
		{regexp.MustCompile(`\b((?:dm-|md|loop|nbd|rbd|drbd)\d+)`), "block/"},
	}
})

type diskName struct {
	pattern *regexp.Regexp
	link    string
}

// diskLink returns the link of the disk that text names, or "".
func diskLink(text string) string {
	for _, name := range diskNames() {
		if groups := name.pattern.FindStringSubmatch(text); groups != nil {
			return name.link + groups[1]
		}
	}
	return ""
}

// isAttached reports whether a link, with where it leads, is of a disk that is not built in.
func isAttached(link string) bool {
	marks := []string{"/session", "/rport-", "/nvme-fabrics/", "/usb", "block/loop", "block/nbd", "block/rbd", "block/drbd"}
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(link, mark) })
}

// disks tells the host's own disks from the others. Its own are those that are
// built in, and any that it has mounted other than for a pod, as when it boots
// from a SAN. The others are on a network or USB, or are made of a file.
type disks struct {
	host Host
	// foreign has each disk's link. A disk that has gone keeps its entry.
	foreign  map[string]bool
	surveyed time.Time
	// usesNetwork is set if the host has a driver for disks on a network.
	usesNetwork bool
}

// isForeign reports whether a line names a disk that is not the host's own.
func (d *disks) isForeign(line []byte) bool {
	link := diskLink(string(line))
	if link == "" {
		return false
	}
	if _, known := d.foreign[link]; !known || time.Since(d.surveyed) > 10*time.Second {
		d.survey()
	}
	if _, known := d.foreign[link]; !known { // it came and went unseen, as volumes do
		d.foreign[link] = d.usesNetwork || isAttached(link)
	}
	return d.foreign[link]
}

func (d *disks) survey() {
	if d.foreign == nil {
		d.foreign = map[string]bool{}
	}
	d.surveyed = time.Now()
	sys, err := d.host.locate("/sys")
	if err != nil {
		return
	}
	list := func(pattern string) []string {
		links, _ := fs.Glob(os.DirFS(sys), pattern) // what cannot be read has no disks
		return links
	}
	d.usesNetwork = len(slices.Concat(list("class/iscsi_transport/*"), list("class/fc_host/*"), list("class/nvme-fabrics/*"))) > 0

	// partsOf returns a link, and those of the disks that LVM, multipath or RAID has made it of.
	var partsOf func(link string) []string
	partsOf = func(link string) []string {
		parts := []string{link}
		for _, part := range list(link + "/slaves/*") {
			parts = append(parts, partsOf(diskLink(filepath.Base(part)))...)
		}
		return parts
	}
	leadsAway := func(link string) bool {
		target, _ := os.Readlink(filepath.Join(sys, link))
		return isAttached(link + target)
	}
	for _, link := range slices.Concat(list("block/*"), list("class/nvme/*"), list("bus/scsi/devices/*:*")) {
		d.foreign[link] = slices.ContainsFunc(partsOf(link), leadsAway)
	}
	table, _ := d.host.locate("/proc/1/mountinfo")
	_ = eachMount(table, func(m mountEntry) { // without the table, only what is built in is the host's
		// Wherever the kubelet keeps its files, volumes are in these two directories of them.
		if strings.HasPrefix(m.device, "0:") || strings.Contains(m.point, "/pods/") || strings.Contains(m.point, "/plugins/") {
			return
		}
		target, _ := os.Readlink(filepath.Join(sys, "dev/block", m.device))
		for _, link := range partsOf(diskLink(filepath.Base(target))) {
			d.foreign[link] = false
		}
	})
}
