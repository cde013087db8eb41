package hardware

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/internal/host/stall"
	"github.com/muster/muster/internal/model/facts"
	"github.com/muster/muster/test/golden"
)

func render(set facts.Set) string {
	var out strings.Builder
	for _, source := range set.Sorted() {
		if source.Err != nil {
			fmt.Fprintf(&out, "%s is unknown: %v\n", source.Name, source.Err)
		}
		if source.Skipped {
			fmt.Fprintf(&out, "%s is skipped: %s\n", source.Name, source.Doubt())
		}
		for _, name := range slices.Sorted(maps.Keys(source.Facts)) {
			fmt.Fprintf(&out, "%s=%s", name, source.Facts[name].Value)
			if source.Facts[name].Hidden {
				out.WriteString(" (hidden)")
			}
			out.WriteString("\n")
		}
	}
	for _, feature := range facts.FeatureNames() {
		e, found, _ := set.Elements(feature)
		if !found {
			continue
		}
		parts := slices.Sorted(maps.Keys(e.Flags))
		if len(e.Attributes) > 0 {
			parts = append(parts, fmt.Sprint(e.Attributes))
		}
		fmt.Fprintln(&out, strings.TrimSpace("feature "+feature+": "+strings.Join(parts, " ")))
		for _, instance := range e.Instances {
			fmt.Fprintf(&out, "  %v\n", instance)
		}
	}
	return out.String()
}

var machines = []string{"gpu-server", "arm-server", "arm-board", "vm"}

func TestMachinesGiveTheirGoldenFacts(t *testing.T) {
	for _, name := range machines {
		t.Run(name, func(t *testing.T) {
			root := machine(t, name).write(t)
			set := NewHost(root, "n1").Read(t.Context())
			got := strings.NewReplacer(root, "", "host-arch="+runtime.GOARCH, "host-arch=$GOARCH").Replace(render(set))
			golden.Check(t, filepath.Join("testdata", name+".golden"), got)
			// Otherwise a failed source would hold the wrong keys.
			for _, source := range set {
				for fact := range source.Facts {
					if from, err := facts.SourceOf(fact); from != source.Name {
						t.Errorf("%s comes from %s, and SourceOf says %q, %v", fact, source.Name, from, err)
					}
				}
			}
		})
	}
}

func TestAnEmptyRootKnowsNothingButItsName(t *testing.T) {
	for _, files := range []tree{{}, {"proc/": "", "sys/": "", "etc/": "", "boot/": ""}} {
		for name, source := range NewHost(files.write(t), "n1").Read(t.Context()) {
			if name != "host" && (source.Doubt() == "" || len(source.Facts) > 0) {
				t.Errorf("under %v, %s has the answer %v", files, name, source.Facts)
			}
		}
	}
}

// A directory in a file's place is unreadable to root too.
func TestNotKnowingIsNotNo(t *testing.T) {
	const gpu, camera, unknown, absent = "pci-0302_10de.present", "usb-0e_046d_0825.present", "unknown", "absent"
	const card, plug = "sys/bus/pci/devices/0000:17:00.0", "sys/bus/usb/devices/1-1"
	for _, tc := range []struct {
		name       string
		files      tree
		fact, want string
	}{
		{"an empty bus", tree{"sys/bus/pci/devices/": ""}, gpu, absent},
		{"a kernel without the bus", tree{"sys/bus/cpu/": ""}, gpu, absent},
		{"a masked bus", tree{"sys/bus/pci/": ""}, gpu, unknown},
		{"a bus that cannot be listed", tree{"sys/bus/pci/devices": ""}, gpu, unknown},
		{"a card with an unreadable class", tree{card + "/class/": "", card + "/vendor": "0x10de"}, gpu, unknown},
		{"a card with an empty class", tree{card + "/class": "", card + "/vendor": "0x10de"}, gpu, unknown},
		{"a card without a vendor", tree{card + "/class": "0x030200"}, gpu, unknown},
		{"a USB link that leads nowhere", tree{plug: "-> ../../../devices/1-1"}, camera, unknown},
		{"an unreadable USB interface", tree{
			plug + "/idVendor": "046d", plug + "/idProduct": "0825", plug + "/bDeviceClass": "00", plug + "/1-1:1.0/bInterfaceClass/": "",
		}, camera, unknown},
		{"a disk link that leads nowhere", tree{"sys/block/sda": "-> ../devices/sda"}, "storage-nonrotationaldisk", unknown},
		{"a NIC link that leads nowhere", tree{"sys/class/net/eth0": "-> ../../devices/eth0"}, "network-sriov.capable", unknown},
		{"a NIC with SR-IOV off", tree{"sys/class/net/eth0/device/sriov_totalvfs": "0"}, "network-sriov.capable", absent},
		{"a NIC with no functions made", tree{"sys/class/net/e/device/sriov_totalvfs": "8", "sys/class/net/e/device/sriov_numvfs": "0"}, "network-sriov.configured", absent},
		{"permissive SELinux", tree{"sys/fs/selinux/enforce": "0"}, "kernel-selinux.enabled", absent},
		{"unreadable SELinux", tree{"sys/fs/selinux/enforce/": ""}, "kernel-selinux.enabled", unknown},
		{"unreadable DMI", tree{"sys/class/dmi/id/sys_vendor/": ""}, "dmi-sys_vendor", unknown},
		{"an empty cpuinfo", tree{"proc/cpuinfo": ""}, "cpu-cpuid.AVX2", unknown},
		{"an empty meminfo", tree{"proc/meminfo": ""}, "memory-swap", unknown},
		{"an empty machine ID", tree{"etc/machine-id": "\n"}, "host-machine_id", unknown},
		{"an empty kernel config", tree{kernelRelease: "6.1", "boot/config-6.1": ""}, "kernel-config.NO_HZ", unknown},
		{"a corrupt kernel config", tree{kernelRelease: "6.1", "proc/config.gz": "CONFIG_NO_HZ=y"}, "kernel-config.NO_HZ", unknown},
		{"no TDX module", tree{cpuinfo: "processor : 0", "sys/module/": ""}, "cpu-security.tdx.enabled", absent},
		{"no /sys/module", tree{cpuinfo: "processor : 0"}, "cpu-security.tdx.enabled", unknown},
		{"no P-state driver", tree{cpus + "/": ""}, "cpu-pstate.status", absent},
		{"an unreadable P-state driver", tree{cpus + "/intel_pstate/status/": ""}, "cpu-pstate.status", unknown},
		{"no KVM", tree{"sys/devices/": ""}, "kernel-kvm.enabled", absent},
		{"no list of built-in modules", tree{kernelRelease: "6.1", "proc/modules": "a 1"}, "kernel-enabledmodule.ext4", unknown},
		{"no link that is up", tree{"sys/class/net/e/device/": "", "sys/class/net/e/speed": "4294967295"}, "network-max_speed_mbps", absent},
		{"a loop of links", tree{"etc/machine-id": "-> machine-id"}, "host-machine_id", unknown},
	} {
		fact, found, doubt := NewHost(tc.files.write(t), "n1").Read(t.Context()).Lookup(tc.fact)
		if found || (doubt != "") != (tc.want == unknown) {
			t.Errorf("%s: %s = %q, found %v, doubt %q; want it %s", tc.name, tc.fact, fact.Value, found, doubt, tc.want)
		}
	}
}

func TestLinksStayUnderTheHostRoot(t *testing.T) {
	set := NewHost(tree{
		"etc/os-release": "-> /etc/static/os-release", "etc/static": "-> /store/etc", "store/etc/os-release": "ID=nixos",
		"etc/machine-id": "-> ../../../../var/id", "var/id": "abc",
		kernelRelease: "6.1", "boot/config-6.1": "-> /store/config", "store/config": "CONFIG_PREEMPT=y",
	}.write(t), "n1").Read(t.Context())
	for fact, want := range map[string]string{"system-os_release.ID": "nixos", "host-machine_id": "abc", "kernel-config.PREEMPT": "true"} {
		if got := set.Value(fact); got != want {
			t.Errorf("%s = %q, want %q", fact, got, want)
		}
	}
}

func TestTheRunningKernelsConfigWinsAndIsReadAgainWhenItChanges(t *testing.T) {
	root := tree{kernelRelease: "6.1", "boot/config-6.1": "CONFIG_HZ=100"}.write(t)
	host, path := NewHost(root, "n1"), filepath.Join(root, "proc/config.gz")
	for i, want := range []string{"250", "1000"} {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		fmt.Fprintf(w, "CONFIG_HZ=%s\n", want)
		modified := time.Unix(int64(i+1), 0)
		if err := errors.Join(w.Close(), os.WriteFile(path, packed.Bytes(), 0o600), os.Chtimes(path, modified, modified)); err != nil {
			t.Fatal(err)
		}
		if got := host.Read(t.Context()).Value("kernel-config.HZ"); got != want {
			t.Errorf("HZ = %q, want %q", got, want)
		}
	}
}

func TestAStuckSourceCostsOnlyItselfAndRecovers(t *testing.T) {
	root := machine(t, "gpu-server").write(t)
	synctest.Test(t, func(t *testing.T) {
		host := NewHost(root, "n1")
		host.readers["pci"].guard <- struct{}{} // an earlier read that has not come back
		for name, source := range host.Read(t.Context()) {
			if errors.Is(source.Err, stall.ErrStuck) != (name == "pci") {
				t.Errorf("%s: error = %v", name, source.Err)
			}
		}
		<-host.readers["pci"].guard
		if got := host.Read(t.Context()).Value("pci-0302_10de.present"); got != "true" {
			t.Errorf("afterwards the GPU is %q", got)
		}
	})
}

func TestReadReturnsWhileTheKernelHoldsAFileOpen(t *testing.T) {
	root := tree{"proc/": ""}.write(t)
	pipe := filepath.Join(root, "proc/meminfo")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan facts.Set)
	go func() { result <- NewHost(root, "n1").Read(ctx) }()
	silent, err := os.OpenFile(pipe, os.O_WRONLY, 0) // returns once the read has begun
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	cancel()
	if err := (<-result)["memory"].Err; !errors.Is(err, stall.ErrStuck) {
		t.Errorf("error = %v, want %v", err, stall.ErrStuck)
	}
}

func TestVersionsAreSplitAtTheirLeadingNumbers(t *testing.T) {
	for version, want := range map[string]map[string]string{
		"6.8.0-45-generic": {"a": "6", "b": "8", "c": "0"},
		"5.15.90.1-wsl":    {"a": "5", "b": "15", "c": "90"},
		"6.9-rc1.2":        {"a": "6", "b": "9"},
		"24.04":            {"a": "24", "b": "04"},
		"rolling":          {},
	} {
		if diff := cmp.Diff(want, versionParts(version, "a", "b", "c")); diff != "" {
			t.Errorf("%s (-want +got):\n%s", version, diff)
		}
	}
}

func TestInstalledMemoryIsEstimatedWithoutBlocks(t *testing.T) {
	for usableMiB, want := range map[int64]string{
		970: "1", 3790: "4", 7940: "8", 64_200: "64", 192_000: "192", 385_000: "384", 515_613: "512", 773_000: "768", 2_063_000: "2048",
	} {
		if got := nearestGiB(roundUpToModules(usableMiB << 10)); got != want {
			t.Errorf("%d MiB usable: %s GiB installed, want %s", usableMiB, got, want)
		}
	}
}

func TestAUSBDeviceWithTwoInterfacesCountsOnce(t *testing.T) {
	files := tree{}
	for _, port := range []string{"1-1", "1-2"} {
		for file, text := range map[string]string{
			"idVendor": "046d", "idProduct": "0825", "bDeviceClass": "00", port + ":1.0/bInterfaceClass": "0e", port + ":1.1/bInterfaceClass": "0e",
		} {
			files[filepath.Join(usbDevices, port, file)] = text
		}
	}
	set := NewHost(files.write(t), "n1").Read(t.Context())
	e, _, _ := set.Elements("usb.device")
	if count := set.Value("usb-0e_046d_0825.count"); count != "2" || len(e.Instances) != 4 {
		t.Errorf("count = %q with %d instances, want 2 and 4", count, len(e.Instances))
	}
}

func FuzzHostFiles(f *testing.F) {
	for _, seed := range []string{
		"processor : ../..\nflags : xsave lm\nCPU part : 0xd0c", "MemTotal: 9223372036854775807 kB", "VERSION_ID=\"1..2\"\n=\n", "CONFIG_=\"", "0x03",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		files := tree{kernelRelease: "6.1"}
		for _, path := range []string{
			"proc/cpuinfo", "proc/meminfo", "proc/modules", "etc/os-release", "boot/config-6.1", "sys/bus/pci/devices/0/class", "sys/bus/pci/devices/0/vendor",
		} {
			files[path] = strings.ReplaceAll(text, "->", "") // never a link
		}
		for name, source := range NewHost(files.write(t), "n1").Read(t.Context()) {
			for fact := range source.Facts {
				if from, err := facts.SourceOf(fact); from != name || source.Err != nil {
					t.Errorf("%q comes from %s (%v), and SourceOf says %q, %v", fact, name, source.Err, from, err)
				}
			}
		}
	})
}

func TestSourcesGiveWhatTheyDeclare(t *testing.T) {
	seen := map[string]bool{}
	for _, name := range machines {
		for _, source := range NewHost(machine(t, name).write(t), "n1").Read(t.Context()) {
			declared := facts.HostSourceNamed(source.Name)
			for name, fact := range source.Facts {
				if err := facts.CheckName(name); err != nil || !declared.Gives(name, fact) {
					t.Errorf("%s does not declare %s as it is, %+v: %v", source.Name, name, fact, err)
				}
			}
			for feature, elements := range source.Features {
				seen[feature] = slices.Contains(declared.Features, feature)
				known := facts.ElementNames(feature)
				for _, attributes := range append([]instance{elements.Attributes}, elements.Instances...) {
					for name := range attributes {
						if len(known) > 0 && !slices.Contains(known, name) {
							t.Errorf("%s does not declare its element %s", feature, name)
						}
					}
				}
			}
		}
	}
	for _, declared := range facts.HostSources {
		if !slices.ContainsFunc(hostSources, func(s *hostSource) bool { return s.name == declared.Name }) {
			t.Errorf("%s has no reader", declared.Name)
		}
		for _, feature := range declared.Features {
			if !seen[feature] {
				t.Errorf("no fixture has %s from the source that declares it", feature)
			}
		}
	}
}
