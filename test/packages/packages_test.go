//go:build packages

// Package packages_test installs muster outside the checkout, in each way that
// the docs give, and has it register a Node.
package packages_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const version = "v1.2.3-rc.1"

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

// installed is every file that a package holds, with its mode and owner.
const installed = `etc/muster/config.yaml 644 root
usr/bin/muster 755 root
usr/lib/systemd/system/muster.service 644 root
usr/lib/sysusers.d/muster.conf 644 root
usr/share/muster/checks/hardware.yaml 644 root
usr/share/muster/checks/kernel.yaml 644 root
usr/share/muster/checks/nvidia.yaml 644 root
usr/share/muster/checks/nvme.yaml 644 root
usr/share/muster/checks/runtime.yaml 644 root
usr/share/muster/host-access.conf 644 root
usr/share/muster/kubelet-wait-for-gates.conf 644 root
`

func TestPackages(t *testing.T) {
	for format, c := range map[string]struct{ list, describe, install string }{
		"deb": {
			list:     `dpkg-deb --fsys-tarfile "$1" | tar -tv | awk '/^-/ { sub("/.*", "", $2); print substr($6, 3), $1, $2 }'`,
			describe: `dpkg-deb --field "$1" Version; dpkg-deb --info "$1" conffiles`,
			install:  `mkdir -p "$2/var/lib/dpkg"; dpkg --root="$2" --log=/dev/null --force-not-root --force-script-chrootless --install "$1"`,
		},
		// rpm runs scripts only in a whole system, which test/systemd has.
		"rpm": {
			list:     `rpm -qp --qf '[%{FILENAMES} %{FILEMODES:perms} %{FILEUSERNAME}\n]' "$1" | awk '$2 ~ /^-/ { print substr($0, 2) }'`,
			describe: `rpm -qp --qf '%{VERSION}\n' "$1"; rpm -qp --configfiles "$1"`,
			install:  `rpm --checksig "$1"; rpm2archive - <"$1" | tar -C "$2" -xz`,
		},
	} {
		t.Run(format, func(t *testing.T) {
			r, root := rig.Shared(t), t.TempDir()
			sh := func(script string) string {
				return rig.Run(t, "bash", "-euo", "pipefail", "-c", script, "bash", released(t, runtime.GOARCH+"."+format), root)
			}
			if diff := cmp.Diff(installed, strings.NewReplacer("-rw-r--r--", "644", "-rwxr-xr-x", "755").Replace(sh(c.list))); diff != "" {
				t.Errorf("the files differ (-want +got):\n%s", diff)
			}
			if got := sh(c.describe); got != "1.2.3~rc.1\n/etc/muster/config.yaml\n" {
				t.Errorf("the version and the config files are:\n%s", got)
			}
			sh(c.install)
			binary := filepath.Join(root, "usr/bin/muster")
			if got := rig.Run(t, binary, "version"); !strings.Contains(got, version) {
				t.Errorf("the version is %q", got)
			}
			hasTheChecks(t, root)
			registers(r, "from-"+format, binary, filepath.Join(root, "etc/muster/config.yaml"))
			verifyUnits(t, root)
		})
	}
}

func hasTheChecks(t *testing.T, root string) {
	t.Helper()
	rig.Run(t, "diff", "--recursive", filepath.Join(cluster.Root(), "checks"), filepath.Join(root, "usr/share/muster/checks"))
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
