//go:build vm

// Package vm_test runs muster on a real kernel under QEMU, so that real faults
// can be provoked with no harm to the machine that runs the tests.
package vm_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const blockSize = 4096

// A guest is a virtual machine with busybox, muster and an ext4 disk at /data.
// The API server is all that it can reach.
type guest struct {
	rig.Node
	dir     string
	shell   net.Conn
	answers *bufio.Scanner
}

// boot starts a guest that has these files under /etc/muster. It does not start muster.
func boot(r *rig.Rig, name string, files map[string]string) *guest {
	g := &guest{Node: r.Node(name), dir: r.T.TempDir()}
	rig.Run(r.T, "./kernel.sh", g.path("root"))
	rig.Must(r.T, os.Rename(g.path("root/vmlinuz"), g.path("vmlinuz")))
	g.buildInitramfs(files)
	rig.Must(r.T, os.MkdirAll(g.path("disk/victim"), 0o755))
	rig.Run(r.T, "mke2fs", "-q", "-t", "ext4", "-b", fmt.Sprint(blockSize), "-d", g.path("disk"), g.path("disk.img"), "32M")
	rig.Run(r.T, "mke2fs", "-q", "-t", "ext4", g.path("scratch.img"), "16M")

	serial, err := net.ListenUnix("unix", &net.UnixAddr{Name: g.path("serial")})
	rig.Must(r.T, err)
	defer serial.Close()
	g.startQEMU()
	rig.Must(r.T, serial.SetDeadline(time.Now().Add(rig.Patience)))
	g.shell, err = serial.Accept()
	rig.Must(r.T, err)
	g.answers = bufio.NewScanner(g.shell)
	g.answer("boot")
	return g
}

func (g *guest) path(name string) string { return filepath.Join(g.dir, name) }

func (g *guest) buildInitramfs(files map[string]string) {
	busybox, err := exec.LookPath("busybox")
	rig.Must(g.T, err)
	for to, from := range map[string]string{"init": "init.sh", "bin/busybox": busybox, "bin/muster": rig.Binary} {
		rig.Run(g.T, "install", "-D", from, g.path("root/"+to))
	}
	rig.Must(g.T, os.CopyFS(g.path("root/usr/share/muster/checks"), os.DirFS(filepath.Join(cluster.Root(), "checks"))))

	credentials, err := g.Host(g.T.Context(), g.Name, time.Now(), time.Now().Add(24*time.Hour))
	rig.Must(g.T, err)
	credentials.Host = "https://" + cluster.ServiceIP
	rig.Must(g.T, cluster.WriteKubeconfig(g.path("root/etc/muster/kubeconfig"), credentials))
	rig.Must(g.T, os.WriteFile(g.path("root/etc/machine-id"), []byte(strings.Repeat("5a", 16)+"\n"), 0o644))
	for name, text := range files {
		rig.Must(g.T, os.WriteFile(g.path("root/etc/muster/"+name), []byte(text), 0o644))
	}
	rig.Run(g.T, "sh", "-c", `cd "$0" && find . | busybox cpio -o -H newc -R 0:0 >../initramfs`, g.path("root"))
}

func (g *guest) startQEMU() {
	host, port, err := net.SplitHostPort(g.Address)
	rig.Must(g.T, err)
	network := fmt.Sprintf("user,model=virtio-net-pci,restrict=on,net=%[1]s/24,guestfwd=tcp:%[1]s:443-cmd:busybox nc %s %s", cluster.ServiceIP, host, port)
	qemu, err := cluster.Spawn(cluster.Command(g.T.Context(), "qemu-system-x86_64", append([]string{
		"-accel", "tcg", "-m", "512", "-nodefaults", "-display", "none",
		// The guest's clock counts instructions, so that a busy machine does not run out muster's timeouts.
		"-icount", "shift=2",
		"-kernel", g.path("vmlinuz"), "-initrd", g.path("initramfs"),
		// The test overruns the log from user space, which is otherwise rate limited.
		"-append", "console=ttyS0 quiet printk.devkmsg=on name=" + g.Name,
		"-serial", "stdio", "-serial", "unix:" + g.path("serial"),
		"-drive", "if=virtio,format=raw,file=" + g.path("disk.img"), "-nic", network,
		"-monitor", "unix:" + g.path("monitor") + ",server=on,wait=off",
	}, g.hardware()...)...), g.path("console"))
	rig.Must(g.T, err)
	t := g.T // each step has its own
	t.Cleanup(func() {
		qemu.Stop(os.Kill)
		if t.Failed() {
			t.Logf("the guest's console:\n%s", qemu.Log())
		}
	})
}

// run runs a shell command in the guest, which must succeed, and returns its output.
func (g *guest) run(command string) string {
	g.T.Helper()
	_, err := io.WriteString(g.shell, command+"\n")
	rig.Must(g.T, err)
	return g.answer(command)
}

func (g *guest) answer(command string) string {
	g.T.Helper()
	rig.Must(g.T, g.shell.SetDeadline(time.Now().Add(rig.Patience)))
	var lines []string
	for g.answers.Scan() {
		status, ended := strings.CutPrefix(g.answers.Text(), "== ")
		if !ended {
			lines = append(lines, g.answers.Text())
			continue
		}
		output := strings.TrimSpace(strings.Join(lines, "\n"))
		if status != "0" {
			g.T.Fatalf("%s: exit status %s\n%s", command, status, output)
		}
		return output
	}
	g.T.Fatalf("%s: the guest does not answer: %v\n%s", command, g.answers.Err(), strings.Join(lines, "\n"))
	return ""
}

// monitor gives QEMU a command, and returns when it has been carried out.
func (g *guest) monitor(command string) {
	g.T.Helper()
	monitor, err := net.Dial("unix", g.path("monitor"))
	rig.Must(g.T, err)
	defer monitor.Close()
	rig.Must(g.T, monitor.SetDeadline(time.Now().Add(rig.Patience)))
	_, err = io.WriteString(monitor, command+"\n")
	rig.Must(g.T, err)
	var output string
	for reader := bufio.NewReader(monitor); strings.Count(output, "(qemu)") < 2; {
		more, err := reader.ReadString(')')
		rig.Must(g.T, err)
		output += more
	}
	if strings.Contains(output, "Error") {
		g.T.Fatalf("%s: %s", command, output)
	}
}

// reboot returns when the next boot answers.
func (g *guest) reboot() {
	g.T.Helper()
	g.run("reboot -f")
}

func (g *guest) startMuster() {
	g.T.Helper()
	g.run("muster run --config /etc/muster/config.yaml --kubeconfig /etc/muster/kubeconfig >/dev/console 2>&1 & agent=$!")
}

func (g *guest) killMuster() {
	g.T.Helper()
	g.run("kill -9 $agent && ! wait $agent")
}

// awaitOutput waits until a command prints text. Runs of spaces count as one.
func (g *guest) awaitOutput(command, text string) {
	g.T.Helper()
	g.Eventually(func() error {
		if output := g.run(command + " || true"); !strings.Contains(strings.Join(strings.Fields(output), " "), text) {
			return fmt.Errorf("%s does not print %q:\n%s", command, text, output)
		}
		return nil
	})
}

// damageDisk overwrites a directory's block under ext4, and then has ext4 read it.
func (g *guest) damageDisk() {
	g.T.Helper()
	output := strings.Fields(rig.Run(g.T, "debugfs", "-R", "blocks /victim", g.path("disk.img")))
	g.run(fmt.Sprintf("dd if=/dev/urandom of=/dev/vda bs=%d seek=%s count=1 conv=fsync", blockSize, output[len(output)-1]))
	g.run("echo 3 >/proc/sys/vm/drop_caches; ls /data/victim; ! touch /data/file")
}

// exhaustMemory has the kernel kill a program, of this name, that outgrows its cgroup.
func (g *guest) exhaustMemory(program string) {
	g.T.Helper()
	g.run("cd /sys/fs/cgroup && echo +memory >cgroup.subtree_control && mkdir -p small && echo 8M >small/memory.max && cd /")
	g.run(fmt.Sprintf(`sh -c 'echo $$ >/sys/fs/cgroup/small/cgroup.procs; printf %s >/proc/$$/comm; text=x; while :; do text=$text$text; done'; [ $? = 137 ]`, program))
}

// overrunLog logs more than the kernel's ring buffer holds.
func (g *guest) overrunLog() {
	g.T.Helper()
	g.run(`filler=$(printf %0900d 0); for i in $(seq 600); do echo "$filler" >/dev/kmsg; done; ! dmesg | grep EXT4`)
}
