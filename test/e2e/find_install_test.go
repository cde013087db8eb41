package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/muster/muster/test/rig"
)

// The steps share a cluster, since each changes what is installed in it.
func TestCommandsFindTheInstall(t *testing.T) {
	t.Parallel()
	r := rig.Private(t)
	r.Kubectl("delete", "clusterrolebinding", "muster", "muster-hosts")
	install := func(namespace string) {
		overlay := r.Overlay("")
		rig.Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte("resources: [manifests/access, manifests/join]\n"+
			"namespace: "+namespace+"\nnameSuffix: -"+namespace+"\ntransformers: [manifests/access/own-hosts]"), 0o600))
		r.Kubectl("apply", "-k", overlay)
	}
	install("infra")
	host := newcomer(r, "metal-1", "checks: [{name: up, exec: [/bin/true]}]")
	agent := host.Start("--join", invite(r, "metal-"))
	awaitOutput(r, "reported", "why", host.Name)

	typo := func(more ...string) rig.Output {
		return r.Muster(append([]string{"silence", host.Name, "--check=upp", "--for=1h", "--dry-run"}, more...)...)
	}
	const guarded = `no agent there has a check "upp"`
	typo().Expect(1, guarded)

	r.Kubectl("create", "clusterrole", "on-call", "--verb=get,list,patch", "--resource=nodes")
	r.Kubectl("create", "clusterrolebinding", "on-call", "--clusterrole=on-call", "--user=wide", "--user=narrow")
	r.Kubectl("create", "clusterrole", "reports", "--verb=list", "--resource=leases")
	r.Kubectl("create", "clusterrolebinding", "reports", "--clusterrole=reports", "--user=wide")
	r.Kubectl("create", "rolebinding", "reports", "--namespace=infra", "--clusterrole=reports", "--user=narrow")
	fileOf := func(name string) string {
		config, err := r.User(name)
		rig.Must(t, err)
		return r.KubeconfigOf(config)
	}
	wide, narrow := fileOf("wide"), fileOf("narrow")
	awaitOutput(r, guarded, "silence", host.Name, "--check=upp", "--for=1h", "--kubeconfig", wide)
	awaitOutput(r, guarded, "silence", host.Name, "--check=upp", "--for=1h", "--kubeconfig", narrow, "-n", "infra")
	typo("--kubeconfig", narrow).Expect(1, "cannot find the install", "give -n")
	r.Kubectl("--kubeconfig", narrow, "config", "set-context", "--current", "--namespace=infra")
	typo("--kubeconfig", narrow).Expect(1, guarded)

	install("other")
	r.Muster("nodes").Expect(1, "pick one with -n: infra, other")
	r.Muster("pause", "--all", "--dry-run").Expect(0, "paused (dry run)", "infra, other")
	typo("-n", "infra").Expect(1, guarded)
	agent.Stop()
	r.Muster("retire", host.Name, "--dry-run").Expect(1, "pick one with -n")
	r.Muster("-n", "infra", "retire", host.Name, "--dry-run").Expect(0, "credentials, Node")
	r.Muster("retire", host.Name, "--dry-run", "--hosts-namespace=infra-hosts").Expect(0, "credentials, Node")
	r.Muster("retire", host.Name, "-n", "absent").Expect(1, "found no namespace for the hosts of absent")
}
