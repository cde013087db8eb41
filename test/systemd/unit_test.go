//go:build systemd

package systemd_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

const (
	install    = "dpkg --install /dist/muster_*_" + runtime.GOARCH + ".deb"
	installRPM = "rpm --upgrade --nodeps /dist/muster_*_" + runtime.GOARCH + ".rpm"
	config     = `apiVersion: muster.internal/v1
rollout: {maxNodes: 100%}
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
		c.sh("muster facts | diff - /var/lib/muster/facts")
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

	step("the systemd probe follows a unit", func(_ *testing.T, c container) {
		c.write("/etc/muster/config.yaml", config+"  - {name: unit, systemd: [kubelet.service], interval: 100ms, condition: Unit}")
		c.sh("systemctl reload muster")
		// An ordinary user reaches systemd only through D-Bus, which has not been started.
		c.awaitCondition("Unit", corev1.ConditionUnknown, "bus")
		c.sh("systemctl start dbus")
		c.Await("condition Unit=True")
		c.sh("systemctl kill --signal=KILL kubelet")
		c.awaitCondition("Unit", corev1.ConditionFalse, "kubelet.service")
		c.sh("systemctl start kubelet")
		c.Await("condition Unit=True")
	})

	step("the host-access drop-in opens the journal and the clock", func(_ *testing.T, c container) {
		c.write("/etc/muster/config.yaml", config+`  - {name: journal, journal: {identifier: noisy, pattern: broken}, condition: Quiet}
  - {name: clock, clock: {}, interval: 100ms, condition: Clock}`)
		c.sh("systemctl reload muster")
		c.awaitCondition("Quiet", corev1.ConditionUnknown, "systemd-journal")
		c.awaitCondition("Clock", corev1.ConditionUnknown, "host-access.conf")

		c.sh(`install -D -m 644 -t /etc/systemd/system/muster.service.d /usr/share/muster/host-access.conf
			systemctl daemon-reload && systemctl restart muster`)
		c.Await("condition Quiet=True")
		c.Eventually(func() error { // whether this machine's clock is in sync is not the point
			if clock := c.Condition("Clock"); clock.Status == corev1.ConditionUnknown {
				return errors.New(clock.Message)
			}
			return nil
		})
		c.sh("echo another is broken | systemd-cat --identifier=other; echo the fan is broken | systemd-cat --identifier=noisy")
		c.awaitCondition("Quiet", corev1.ConditionFalse, "the fan is broken")

		end := c.Always("condition Quiet=False")
		c.sh("systemctl restart muster")
		c.await("muster status | grep 'the fan is broken'")
		end()
		c.write("/etc/muster/config.yaml", config)
		c.sh("rm -r /etc/systemd/system/muster.service.d; systemctl daemon-reload; systemctl restart muster")
		c.Await("no condition Quiet")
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

	step("an upgrade obeys policy-rc.d", func(t *testing.T, c container) {
		before := c.show("MainPID")
		c.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
		c.sh("chmod +x /usr/sbin/policy-rc.d; " + install + "; rm /usr/sbin/policy-rc.d")
		if c.show("MainPID") != before {
			t.Error("the agent was restarted")
		}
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

	step("purging stops it and leaves the Node", func(_ *testing.T, c container) {
		c.sh(`rm -r /etc/systemd/system/kubelet.service.d
			dpkg --remove muster
			test -s /etc/muster/config.yaml -a -s /var/lib/muster/kubeconfig
			dpkg --purge muster
			rm /etc/default/muster`)
		c.wantGone()
		c.Has("label attribute.muster.internal/rack=r12")
	})

	// The rest is another host, which has rpm and no credentials of its own.
	step("the .rpm starts nothing and the unit joins", func(_ *testing.T, c container) {
		c.sh("userdel muster")
		c.sh(installRPM + " && id muster && ! systemctl is-active muster && ! systemctl is-enabled muster")
		c.Kubectl("apply", "-k", filepath.Join(cluster.Root(), "manifests/join"))
		credential := c.File("join", "")
		c.Eventually(func() error { // until the policies are enforced
			if out := c.Muster("enroll", "--join", "rpm-", "--output", credential+".kubeconfig"); out.Code != 0 {
				return errors.New(out.Stderr)
			}
			return nil
		})
		c.write("/etc/muster/join.kubeconfig", rig.Run(c.T, "cat", credential+".kubeconfig"))
		c.write("/etc/default/muster", `MUSTER_FLAGS="--join=/etc/muster/join.kubeconfig --hostname-override=rpm-1 --node-ip=192.0.2.1"`)
		c.sh(`chown root:muster /etc/muster/join.kubeconfig; chmod 640 /etc/muster/join.kubeconfig
			echo 'labels: {rack: r7}' >>/etc/muster/config.yaml
			systemctl enable --now muster`)
		c.Rig.Node("rpm-1").Await("condition Ready=True", "label rack=r7")
		c.sh(`test "$(stat -c '%U %a' /var/lib/muster/kubeconfig)" = "muster 600"`)
	})

	step("an upgrade of the .rpm restarts it and keeps the config", func(t *testing.T, c container) {
		before := c.show("MainPID")
		c.sh(installRPM + " --replacepkgs && systemctl is-active muster && systemctl is-enabled muster && grep r7 /etc/muster/config.yaml")
		if c.show("MainPID") == before {
			t.Error("the old agent still runs")
		}
	})

	step("erasing the .rpm stops it", func(_ *testing.T, c container) {
		c.sh(`rpm --erase muster
			rm -r /etc/muster/config.yaml.rpmsave /etc/muster /etc/default/muster /var/lib/muster`)
		c.wantGone()
	})
}

func (c container) wantGone() {
	c.T.Helper()
	c.sh(`! pgrep --exact muster && test "$(systemctl show muster --value --property=LoadState)" = not-found`)
	if left := c.sh("find /etc /usr/bin /usr/lib/systemd /usr/share /var/lib -maxdepth 4 -name 'muster*'"); left != "" {
		c.T.Errorf("it left:\n%s", left)
	}
}

func (c container) awaitCondition(name corev1.NodeConditionType, status corev1.ConditionStatus, message string) {
	c.T.Helper()
	c.Eventually(func() error {
		if got := c.Condition(name); got.Status != status || !strings.Contains(got.Message, message) {
			return fmt.Errorf("want %s=%s with %q, and got %+v", name, status, message, got)
		}
		return nil
	})
}
