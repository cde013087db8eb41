//go:build vm

package vm_test

import (
	"fmt"
	"strings"
)

// repairedConfig leaves out the checks that this guest can never pass, such as its clock's.
const repairedConfig = `{apiVersion: muster.internal/v1, include: [/usr/share/muster/checks/kernel.yaml], checks: [` +
	`{name: filesystem, taint: "example.com/filesystem:NoSchedule"}, ` +
	`{name: burn-in, run: onReturn, exec: [dd, if=/dev/zero, of=/data/burn-in, bs=4096, count=16, conv=fsync]}]}`

// holdsTheThirdFault comes after one fault of the file system, and one reboot.
func holdsTheThirdFault(g *guest) {
	g.damageDisk()
	g.Await(broken...)
	g.reboot()
	g.startMuster()
	g.Await(sound...)

	g.damageDisk()
	g.Await(broken...)
	stays := g.Always(tainted)
	g.reboot()
	g.run(fmt.Sprintf("echo '%s' >/etc/muster/config.yaml", repairedConfig))
	g.startMuster()
	g.Await("condition FilesystemsHealthy=True", "no condition ClockSynchronized")
	stays()

	history := g.Muster("history", g.Name).Expect(0, "rebooted, held EXT4-fs (vda)").Stdout
	if strings.Count(history, "  filesystem  ") != 3 {
		g.T.Errorf("the history does not have three faults of the file system:\n%s", history)
	}
	g.Muster("why", g.Name, "filesystem").Expect(0, "it has had 3 faults")
}

func earnsItsWayBack(g *guest) {
	g.Muster("out", g.Name, "--reason", "new disk").Expect(0)
	g.Muster("return", g.Name, "--wait").Expect(0, "returned")
	g.Has("no "+tainted, "no taint muster.internal/out:NoSchedule")
	g.run("test -s /data/burn-in")
}
