package rules_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/model/check"
	"github.com/muster/muster/internal/model/orders"
	"github.com/muster/muster/internal/model/probe"
	"github.com/muster/muster/pkg/plan"
)

const eightGPUs probe.Notes = `{"gpus":8}`

func (w *world) past() *probe.Past { return w.decide().Probes[0].Past }

// runProbe runs the first check's probe.
func (w *world) runProbe(state check.State, notes probe.Notes) {
	spec := w.decide().Probes[0]
	spec.Past.Notes, spec.Past.Accept = notes, false
	w.Results[spec.Name] = check.Result{State: state, Past: spec.Past}
	w.pass()
}

// bootAs starts muster on a machine.
func (w *world) bootAs(machineID, bootID string) {
	w.source("host-machine_id", "host-machine_id="+machineID)
	w.source("host-boot_id", "host-boot_id="+bootID)
	w.restart()
}

func learntWorld(t *testing.T, uuid string) *world {
	w := newWorld(t, "checks: [{name: devices, devices: {}, condition: DevicesHealthy}]")
	w.bootAs("m1", "b1")
	w.Node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: "b1", SystemUUID: uuid}
	w.runProbe(check.Passing, eightGPUs)
	return w
}

func TestAPastOutlasts(t *testing.T) {
	for name, change := range map[string]func(*world){
		"a restart":            (*world).restart,
		"a reboot":             func(w *world) { w.bootAs("m1", "b2") },
		"an unread machine ID": func(w *world) { w.breakSource("host-machine_id") },
		"the Node":             (*world).deleteNode,
		"a new name":           func(w *world) { w.configure("checks: [{name: parts, devices: {}, condition: DevicesHealthy}]") },
		"a new setting": func(w *world) {
			w.configure("checks: [{name: devices, devices: {learnAfter: 1h}, condition: DevicesHealthy}]")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := learntWorld(t, "")
			change(w)
			w.pass()
			w.restart()
			equal(t, eightGPUs, w.past().Notes)
		})
	}
}

func TestAnotherMachineStartsAfresh(t *testing.T) {
	w := learntWorld(t, "")
	w.bootAs("m2", "b2")
	equal(t, "", w.past().Notes)

	// Two machines from one image have one machine ID.
	w = learntWorld(t, "u1")
	w.bootAs("m1", "b2")
	w.Node.Status.NodeInfo = corev1.NodeSystemInfo{BootID: "b2", SystemUUID: "u2"}
	equal(t, "", w.past().Notes)
}

func TestAReinstalledMachineKeepsItsPast(t *testing.T) {
	w := learntWorld(t, "u1")
	w.bootAs("m2", "b2")
	w.pass()
	equal(t, nil, w.past()) // until its kubelet has said which machine it is
	w.Node.Status.NodeInfo.BootID = "b2"
	equal(t, eightGPUs, w.past().Notes)
}

func TestAPastIsNotKnownUntilTheNodeIs(t *testing.T) {
	w := learntWorld(t, "")
	w.restart()
	w.deleteNode()
	w.Unseen = true
	equal(t, nil, w.past())
}

func TestAClearIsAcceptedOnce(t *testing.T) {
	w := learntWorld(t, "")
	w.runProbe(check.Failing, eightGPUs)
	metav1.SetMetaDataAnnotation(&w.Node.ObjectMeta, orders.ClearAnnotation("devices"), orders.Order{At: w.Now}.Encode())
	equal(t, 1+w.Results["devices"].Past.Era, w.past().Era)
	w.pass()
	w.restart()
	equal(t, true, w.past().Accept)
	w.runProbe(check.Passing, `{"gpus":7}`)
	w.restart()
	equal(t, false, w.past().Accept)
}

func TestAPastGoesWithItsCheck(t *testing.T) {
	w := learntWorld(t, "")
	const stored = `"pasts":{"devices":{"kind":"devices","id":"`
	equal(t, true, strings.Contains(plan.ReadMemo(w.Node, ""), stored))
	w.configure("")
	w.pass()
	equal(t, false, strings.Contains(plan.ReadMemo(w.Node, ""), stored))
}

func TestAPastOutlastsARemovalThatIsTakenBack(t *testing.T) {
	const config = "checks: [{name: devices, devices: {}, condition: DevicesHealthy}]"
	w := learntWorld(t, "")
	w.configurePaced("")
	w.restart()
	w.want(plan.Key{Kind: plan.Condition, Name: "DevicesHealthy"}, "True")
	w.configure(config)
	equal(t, eightGPUs, w.past().Notes)
}
