//go:build systemd

package systemd_test

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const (
	install = "dpkg --install /dist/muster_*_" + runtime.GOARCH + ".deb"
	config  = `apiVersion: muster.internal/v1
checks:
  - {name: storage, file: /run/storage, interval: 100ms, taint: "storage:NoSchedule", gate: boot}
  - {name: confined, exec: [sh, -c, "! touch /var/tmp/written"], interval: 100ms, condition: Confined}
  - {name: disk, diskFree: {path: /, min: 1Ki}, interval: 100ms, condition: Disk}
  - {name: tmp, exec: [mktemp], interval: 100ms, condition: Tmp}
  # Some distributions keep the kernel's config nowhere else.
  - {name: modules, file: /usr/lib/modules/test/config, interval: 100ms, condition: Modules}
`
)

// The steps are one installation's life, so each needs the ones before it.
func TestLifeOfTheUnit(t *testing.T) {
	c := boot(rig.Private(t).Node("metal"))
	step := func(name string, do func(t *testing.T, c container)) {
		if !t.Run(name, func(t *testing.T) { do(t, container{rig.Node{Rig: c.For(t), Name: c.Name}, c.init}) }) {
			t.FailNow()
		}
	}

	step("the package starts nothing and the unit registers the host", func(t *testing.T, c container) {
		c.sh(install + " && ! systemctl is-active muster && ! systemctl is-enabled muster")
		// This token is due for renewal.
		credentials, err := c.Host(t.Context(), c.Name, time.Now().Add(-12*time.Hour), time.Now().Add(12*time.Hour))
		rig.Must(t, err)
		rig.Must(t, cluster.WriteKubeconfig(c.path("/root/metal.kubeconfig"), credentials))
		c.write("/etc/muster/config.yaml", config)
		c.write("/etc/default/muster", `MUSTER_FLAGS="--attributes=rack:r12 --node-ip=192.0.2.1"`)
		c.write("/usr/lib/modules/test/config", "")
		c.sh(`install -D -o muster -g muster -m 600 /root/metal.kubeconfig /var/lib/muster/kubeconfig
			chown muster: /var/lib/muster
			systemctl enable --now muster
			muster status`)
		c.Await("condition Ready=True", "label attribute.muster.internal/rack=r12", "taint storage:NoSchedule")
	})

	step("it renews its token", func(_ *testing.T, c container) {
		c.await("! cmp /root/metal.kubeconfig /var/lib/muster/kubeconfig")
		c.sh(`test "$(stat -c '%U %a' /var/lib/muster/kubeconfig)" = "muster 600"`)
	})

	step("its confinement costs no fact and no probe", func(_ *testing.T, c container) {
		c.sh(fmt.Sprintf(`cd /proc/%s; test "$(stat -c %%U status)" = muster; grep -P '^CapBnd:\s0+$' status; grep -P '^NoNewPrivs:\s1' status`, c.show("MainPID")))
		c.Await("condition Confined", "condition Disk", "condition Modules", "condition Tmp")
		c.Has("condition Confined=True", "condition Disk=True", "condition Modules=True", "condition Tmp=True")

		c.write("/etc/muster/config.yaml", config+"  - {name: facts, exec: [sh, -c, 'muster facts >/var/lib/muster/facts'], timeout: 1m, interval: 1h, successThreshold: 1, condition: Facts}")
		c.sh("systemctl reload muster")
		c.Await("condition Facts=True")
		// The container's boot ID is a mount, which the unit's own /proc lacks.
		c.sh("muster facts | diff --ignore-matching-lines=^host-boot_id - /var/lib/muster/facts")
	})

	step("the drop-in holds a kubelet back until the gate opens", func(t *testing.T, c container) {
		c.write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=sleep infinity\n")
		c.sh(`install -D -m 644 -t /etc/systemd/system/kubelet.service.d /usr/share/muster/kubelet-wait-for-gates.conf
			systemctl daemon-reload
			systemctl start --no-block kubelet`)
		c.await("journalctl --unit=kubelet | grep storage")
		if state := c.sh("systemctl show kubelet --value --property=SubState"); state != "start-pre" {
			t.Errorf("behind a closed gate the kubelet is %s", state)
		}
		c.write("/run/storage", "")
		c.await("systemctl is-active kubelet")
		c.Await("no taint storage:NoSchedule")
	})

	step("an upgrade restarts it and changes nothing", func(t *testing.T, c container) {
		before := c.show("MainPID")
		end := c.Always("label attribute.muster.internal/rack=r12", "no taint storage:NoSchedule", "condition Ready=True")
		c.sh(install)
		if c.show("MainPID") == before {
			t.Error("the old agent still runs")
		}
		(&rig.Agent{Rig: c.Rig, Address: "127.0.0.1:9756"}).AwaitHTTP("/readyz", http.StatusOK)
		end()
	})

	step("it starts and feeds the watchdog with no API server", func(t *testing.T, c container) {
		c.StopAPIServer()
		c.sh("systemctl restart muster")
		c.await("test $(systemctl show muster --value --property=WatchdogTimestampMonotonic) -gt " + c.show("WatchdogTimestampMonotonic"))
		if restarts := c.show("NRestarts"); restarts != "0" {
			t.Errorf("systemd restarted it %s times", restarts)
		}
		rig.Must(t, c.StartAPIServer(t.Context()))
	})

	step("purging stops it and leaves the Node", func(t *testing.T, c container) {
		c.sh(`rm -r /etc/systemd/system/kubelet.service.d
			dpkg --purge muster
			rm -rf /var/lib/muster /etc/default/muster
			! pgrep --exact muster`)
		if left := c.sh("find /etc /usr/bin /usr/lib/systemd /usr/share -maxdepth 4 -name 'muster*'"); left != "" {
			t.Errorf("it left:\n%s", left)
		}
		c.Has("label attribute.muster.internal/rack=r12")
	})
}
