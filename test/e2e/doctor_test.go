package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/test/rig"
)

func TestDoctorPassesASoundHostAndWritesNothing(t *testing.T) {
	m := rig.Shared(t).Machine("sound", "")
	m.Create(rig.Set("label rack=r1"))
	m.Write("root/proc/42/cmdline", "/usr/bin/kubelet\x00--v=2\x00--node-labels\x00rack=r1\x00")
	end := m.Always("no label muster.internal/doctor", "no annotation muster.internal/doctor", "no taint muster.internal/doctor:PreferNoSchedule", "no condition muster.internal/doctor")
	m.Do("doctor", m.Name).Expect(0, "ok server", "ok clock", "ok identity system:serviceaccount:muster-hosts:sound",
		"ok write taints", "ok write status", "ok write budget slots", "ok policy", "ok kubelet")
	end()
}

func TestDoctorGivesTheFixForEachFinding(t *testing.T) {
	r := rig.Shared(t)
	m := r.Machine("ailing", "inventory: {file: hosts.csv}")
	m.Create()
	m.Write("root/proc/42/cmdline", "kubelet\x00--node-labels=rack=r1\x00--config=/etc/kubelet.yaml\x00")
	m.Write("root/etc/kubelet.yaml", "registerWithTaints: [{key: new, effect: NoSchedule}]")
	m.Write("hosts.csv", "host\nailing\nailing\n")
	kubelet, err := r.Kubelet(m.Name)
	rig.Must(t, err)
	m.Use(kubelet)
	m.Do("doctor").Expect(2,
		"ok write labels", "problem write taints", "muster enroll", "warning write role labels",
		"give muster --node-labels=rack=r1", "--node-taints=new:NoSchedule",
		"problem source inventory")
}

func TestDoctorNoticesAnOldServerAndASkewedClock(t *testing.T) {
	m := rig.Shared(t).Machine("skewed", "")
	m.Create()
	m.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/version" {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Date", time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat))
		_, _ = w.Write([]byte(`{"gitVersion":"v1.29.4"}`))
	})
	m.Do("doctor", m.Name).Expect(2, "problem server", "upgrade to 1.30", "warning clock", "NTP")
}

func TestMissingPolicyIsFoundAndStopsEnrolling(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	m := r.Machine("unconfined", "")
	m.Create()
	r.Kubectl("delete", "validatingadmissionpolicybinding", "muster")
	awaitDoctor(r, nil, "problem policy", "kubectl apply -k manifests").Expect(2) // the server takes a moment to drop it
	r.Muster("enroll", "new", "-o", m.Path("new")).Expect(1, "could write every Node")
	r.Eventually(func() error {
		if out := m.Do("doctor"); !strings.Contains(out.Stdout, "policy is not installed") {
			return errors.New(out.Stdout)
		}
		return nil
	})
	r.StopAPIServer()
	r.Muster("doctor").Expect(2, "problem server", "check the kubeconfig's server")
}

func TestDoctorWaitsForASlowLogin(t *testing.T) {
	r := rig.Shared(t)
	n := r.Node("slow-login").Create()
	plugin := func(script string) *clientcmdapi.AuthInfo {
		return &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "sh", Args: []string{"-c", script},
		}}
	}
	slow := adminFile(r, "slow-admin", func(token string) *clientcmdapi.AuthInfo {
		return plugin(`sleep 11; echo '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"` + token + `"}}'`)
	}, "")
	r.Muster("doctor", n.Name, "--kubeconfig", slow).Expect(0, "ok server", "ok identity system:serviceaccount:default:slow-admin", "ok policy confines the pods of muster/muster")
	broken := adminFile(r, "broken-admin", func(string) *clientcmdapi.AuthInfo { return plugin("exit 1") }, "")
	r.Muster("doctor", n.Name, "--kubeconfig", broken).Expect(2, "problem identity cannot log in")
}
