//go:build packages

// Package packages_test installs muster outside the checkout, in each way that
// the docs give, and has it register a Node.
package packages_test

import (
	"debug/elf"
	"debug/macho"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const version = "v1.2.3"

func TestMain(m *testing.M) { rig.Main(m) }

// registers follows docs/bare-metal.md with an installed binary.
func registers(r *rig.Rig, name, binary, config string) {
	r.T.Helper()
	kubeconfig := filepath.Join(r.T.TempDir(), "kubeconfig")
	rig.Run(r.T, binary, "enroll", name, "--kubeconfig", r.Kubeconfig, "--output", kubeconfig)
	rig.Run(r.T, binary, "run", "--once", "--instance=host", "--config", config, "--kubeconfig", kubeconfig, "--hostname-override", name)
	r.Node(name).Has("condition Ready=True", "label kubernetes.io/hostname="+name)
}

func TestInstallFromAClone(t *testing.T) {
	r, clone, root := rig.Shared(t), t.TempDir(), t.TempDir()
	rig.Run(t, "git", "clone", "--quiet", "file://"+cluster.Root(), clone)
	rig.Run(t, "make", "-C", clone, "install", "DESTDIR="+root)
	binary, config := filepath.Join(root, "usr/local/bin/muster"), filepath.Join(root, "etc/muster/config.yaml")
	rig.Must(t, os.RemoveAll(filepath.Join(clone, "manifests")))
	registers(r, "from-a-clone", binary, config)

	rig.Run(t, "make", "-C", clone, "uninstall", "DESTDIR="+root)
	if left := rig.Run(t, "find", root, "-type", "f"); left != config+"\n" {
		t.Errorf("uninstall should leave the config alone, and left:\n%s", left)
	}
}

func TestDist(t *testing.T) {
	r, dist := rig.Shared(t), filepath.Join(cluster.Root(), "dist")
	rig.Run(t, "make", "-C", cluster.Root(), "dist", "VERSION="+version)
	if checked := rig.Run(t, "env", "-C", dist, "sha256sum", "--check", "SHA256SUMS"); strings.Count(checked, ": OK") != 6 {
		t.Errorf("want four archives and two packages:\n%s", checked)
	}
	unpack := func(platform string) string {
		dir, name := t.TempDir(), "muster_"+version+"_"+platform
		rig.Run(t, "tar", "-C", dir, "-xzf", filepath.Join(dist, name+".tar.gz"))
		return filepath.Join(dir, name)
	}
	for arch, want := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		file, err := elf.Open(filepath.Join(unpack("linux_"+arch), "muster"))
		rig.Must(t, err)
		if file.Machine != want || file.Section(".interp") != nil {
			t.Errorf("linux/%s is for %v, or is not static", arch, file.Machine)
		}
		rig.Must(t, file.Close())
	}
	for arch, want := range map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64} {
		file, err := macho.Open(filepath.Join(unpack("darwin_"+arch), "muster"))
		rig.Must(t, err)
		if file.Cpu != want {
			t.Errorf("darwin/%s is for %v", arch, file.Cpu)
		}
		rig.Must(t, file.Close())
	}
	archive := unpack("linux_" + runtime.GOARCH)
	registers(r, "from-an-archive", filepath.Join(archive, "muster"), filepath.Join(archive, "examples", "minimal.yaml"))

	root := t.TempDir()
	rig.Must(t, os.MkdirAll(filepath.Join(root, "var/lib/dpkg"), 0o755))
	rig.Run(t, "dpkg", "--root="+root, "--log=/dev/null", "--force-not-root", "--force-script-chrootless",
		"--install", filepath.Join(dist, "muster_"+version+"_"+runtime.GOARCH+".deb"))
	binary := filepath.Join(root, "usr/bin/muster")
	if got := rig.Run(t, binary, "version"); !strings.Contains(got, version) {
		t.Errorf("the version is %q", got)
	}
	registers(r, "from-a-deb", binary, filepath.Join(root, "etc/muster/config.yaml"))
	verifyUnits(t, root)
}

// verifyUnits has systemd check the unit, and the drop-in on a kubelet's.
func verifyUnits(t *testing.T, root string) {
	t.Helper()
	units := filepath.Join(root, "etc/systemd/system")
	rig.Run(t, "install", "-D", "-m644", "-t", filepath.Join(units, "kubelet.service.d"), filepath.Join(root, "usr/share/muster/kubelet-wait-for-gates.conf"))
	rig.Must(t, os.WriteFile(filepath.Join(units, "kubelet.service"), []byte("[Service]\nExecStart=muster version\n"), 0o644))
	// What the units expect of any system.
	rig.Must(t, os.WriteFile(filepath.Join(units, "sysinit.target"), []byte("[Unit]\n"), 0o644))
	rig.Must(t, os.WriteFile(filepath.Join(root, "usr/bin/kill"), nil, 0o755))
	if said := rig.Run(t, "systemd-analyze", "verify", "--root="+root, "muster.service", "kubelet.service"); said != "" {
		t.Errorf("systemd-analyze verify says:\n%s", said)
	}
	rig.Run(t, "systemd-analyze", "security", "--offline=true", "--threshold=25", "--root="+root, "muster.service")
	rig.Run(t, "systemd-sysusers", "--dry-run", "--root="+root, "muster.conf")
}
