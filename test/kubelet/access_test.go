//go:build kubelet

package kubelet_test

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/test/rig"
)

// hostAccess deploys the image that has no shell, with each host-access component in turn.
func hostAccess(t *testing.T, h host) {
	const config = `checks:
  - {name: public, file: /run/public, interval: 100ms, condition: Public}
  - {name: private, file: /run/private/file, interval: 100ms, condition: Private}
  - {name: tool, exec: [grep, -q, secret, /run/private/file], onHost: true, interval: 100ms, condition: Tool}
  - {name: late, mount: {path: /run/late}, interval: 100ms, condition: Late}`
	rig.Must(t, os.WriteFile("/run/public", nil, 0o644))
	rig.Must(t, os.Mkdir("/run/private", 0o700))
	rig.Must(t, os.WriteFile("/run/private/file", []byte("secret"), 0o600))

	h.deploy("dev", config, "manifests/host-access/files")
	h.Await("condition Public=True", "condition Private", "condition Tool", "condition Late=False")
	for _, name := range []corev1.NodeConditionType{"Private", "Tool"} {
		if h.Condition(name).Status == corev1.ConditionTrue {
			t.Errorf("in the unprivileged pod, %s passes", name)
		}
	}
	rig.Run(t, "mount", "--mkdir", "-t", "tmpfs", "tmpfs", "/run/late")
	h.Await("condition Late=True")

	h.deploy("dev", config, "manifests/host-access")
	h.Await("condition Public=True", "condition Private=True", "condition Tool=True", "condition Late=True")
}
