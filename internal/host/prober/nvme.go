package prober

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/muster/muster/internal/model/probe"
)

type nvmeProber probe.NVMe

// A healthLog is a drive's SMART / Health Information page.
type healthLog [512]byte

// criticalWarnings are by their bit in the log's first byte.
var criticalWarnings = []string{
	"its spare blocks are running out", "its temperature is out of range", "its reliability is degraded",
	"it has become read-only", "its power-loss protection has failed", "its persistent memory is read-only",
}

const nvmeRights = "nvme needs the drives in /dev and CAP_SYS_ADMIN: manifests/host-access in a pod, host-access.conf with its nvme lines under systemd"

func (p nvmeProber) Run(_ context.Context, host Host) probe.Outcome {
	sys, err := host.openSys()
	if err != nil {
		return unknown(err)
	}
	defer sys.close()
	names, err := sys.list("class/nvme")
	if err != nil {
		return unknown(err)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return sys.try("class/nvme/"+name+"/transport") != "pcie" }) // the others are over a network
	found := newRoll(host.Past, "")
	for _, name := range names {
		found.present = append(found.present, describeDrive(sys, name))
	}
	for i, name := range names {
		p.judgeDrive(host, sys, name, found.present[i], found)
	}
	switch read := len(names) - len(found.unread); {
	case len(names) == 0:
		return found.outcome(lacking(p.Optional, "the host has no NVMe drive"))
	case read == 0:
		return found.outcome(lacking(p.Optional, "every NVMe drive is asleep"))
	default:
		return found.outcome(judge(true, "no warning from %s", counted(read, "NVMe drive")))
	}
}

func (p nvmeProber) judgeDrive(host Host, sys *sysTree, name, drive string, found *roll) {
	dir := "class/nvme/" + name
	switch state := sys.try(dir + "/state"); {
	case sys.asleep(dir + "/device"):
	case state == "dead":
		found.fail(drive, "%s is dead", drive)
		return
	case state != "live" && state != "":
		found.doubt("%s is %.40s", drive, state)
	default:
		log, err := readDrive(host, name)
		if err == nil {
			if faults := p.judge(log); len(faults) > 0 {
				found.fail(drive, "%s: %s", drive, strings.Join(faults, ", "))
			}
			return
		}
		if lacksAccess(err) || errors.Is(err, fs.ErrNotExist) {
			found.doubts = []string{fmt.Sprintf("%v; %s", err, nvmeRights)} // once is enough
		} else {
			found.doubt("%s: %v", drive, err)
		}
	}
	found.unread = append(found.unread, drive)
}

// describeDrive has what a technician needs to pull the right one.
func describeDrive(sys *sysTree, name string) string {
	var details []string
	for _, file := range []string{"model", "serial", "address"} {
		if text := sys.try("class/nvme/" + name + "/" + file); text != "" {
			details = append(details, text)
		}
	}
	return fmt.Sprintf("%s (%.120s)", name, strings.Join(details, ", "))
}

func readDrive(host Host, name string) (*healthLog, error) {
	device, err := host.locate("/dev/" + name)
	if err != nil {
		return nil, err
	}
	return readHealthLog(device)
}

func (p nvmeProber) judge(log *healthLog) (faults []string) {
	warnings, spare, threshold, wear := log[0], log[3], log[4], int(log[5])
	if spare < threshold && threshold <= 100 {
		faults = append(faults, fmt.Sprintf("%d%% of its spare blocks are left, below its threshold of %d%%", spare, threshold))
		warnings &^= 1 // which says the same
	}
	for bit, text := range criticalWarnings {
		if warnings&(1<<bit) != 0 {
			faults = append(faults, text)
		}
	}
	if wear > p.MaxWear {
		faults = append(faults, fmt.Sprintf("it has used %d%% of its rated life", wear))
	}
	return faults
}
