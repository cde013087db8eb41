package e2e_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/test/rig"
)

func TestKeysCanComeFromFlagsAlone(t *testing.T) {
	m := rig.Shared(t).Machine("flagged", "")
	m.Create(rig.Set("label example.com/rack=old", "label other=old"))
	m.Do("run", "--once", "--attributes=rack:r1", "--attribute-prefix=example.com/", "--node-labels=other=new",
		"--node-annotation=note=a, b=c", "--take-over=example.com/*").Expect(0)
	m.Has("label example.com/rack=r1", "label other=old", "annotation note=a, b=c")
}

func TestEachLogLevelAddsWhatItSaysInJSON(t *testing.T) {
	m := rig.Shared(t).Machine("logged", "checks: [{name: silent, nodeCondition: NeverReported, condition: Silent}]")
	for level, want := range map[string][2]bool{"0": {false, false}, "2": {true, false}, "6": {true, true}} {
		var messages []string
		for line := range strings.Lines(m.Do("run", "--once", "--logging-format=json", "-v", level).Expect(0).Stderr) {
			var entry struct{ Msg, Verb string }
			rig.Must(t, json.Unmarshal([]byte(line), &entry))
			messages = append(messages, entry.Msg+" "+entry.Verb)
		}
		held := slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(message, "Silent  held") })
		equal(t, "held keys and requests at level "+level, [2]bool{held, slices.Contains(messages, "Response GET")}, want)
	}
}

func TestContextChoosesTheClusterAndServerTheHostsAddress(t *testing.T) {
	m := rig.Shared(t).Machine("elsewhere", "")
	admin, err := clientcmd.LoadFromFile(m.Kubeconfig)
	rig.Must(t, err)
	admin.CurrentContext = ""
	rig.Must(t, clientcmd.WriteToFile(*admin, m.Path("admin")))
	enroll := []string{"enroll", m.Name, "--kubeconfig", m.Path("admin"), "--output", m.Path("kubeconfig"), "--server=https://127.0.0.2:6443"}

	m.Muster(append(enroll, "--context=absent")...).Expect(1, "absent")
	m.Muster(append(enroll, "--context=test")...).Expect(0)
	host, err := clientcmd.BuildConfigFromFlags("", m.Path("kubeconfig"))
	rig.Must(t, err)
	equal(t, "the host's server", host.Host, "https://127.0.0.2:6443")
}
