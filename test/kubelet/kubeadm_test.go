//go:build kubelet

package kubelet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/muster/muster/test/cluster"
	"github.com/muster/muster/test/rig"
)

// kubeadmJoin starts kubeadm join, after giving the cluster what kubeadm init would have.
func (h host) kubeadmJoin() *cluster.Process {
	h.T.Helper()
	kubeadm := filepath.Join(h.Binaries.Dir, "kubeadm")
	config := h.File("kubeadm.yaml", fmt.Sprintf(`
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %s
---%s
cgroupDriver: cgroupfs`, nodeIP, strings.TrimSpace(rig.Run(h.T, kubeadm, "version", "--output=short")), kubeletConfig))
	for _, phase := range []string{"upload-config all", "bootstrap-token"} {
		rig.Run(h.T, kubeadm, append(strings.Fields("init phase "+phase), "--config", config, "--kubeconfig", h.Kubeconfig)...)
	}
	// The test cluster's controllers sign no certificates, and a kubelet asks for one.
	h.daemon(filepath.Join(h.Binaries.Dir, "kube-controller-manager"), "--kubeconfig", h.Kubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=csrsigning", "--cluster-signing-cert-file", filepath.Join(h.Dir, "ca.crt"), "--cluster-signing-key-file", filepath.Join(h.Dir, "key.pem"))

	// A certificate stands in for the bootstrap token, with the same groups.
	credentials, err := h.User("system:bootstrap:abcdef", "system:bootstrappers", "system:bootstrappers:kubeadm:default-node-token")
	rig.Must(h.T, err)
	// With no systemctl on its path, kubeadm leaves starting the kubelet to us.
	return h.daemon("env", "PATH="+h.Binaries.Dir, kubeadm, "join", "--discovery-file", h.KubeconfigOf(credentials), "--ignore-preflight-errors=all")
}

// startKubeadmsKubelet does what the kubelet's unit does, once kubeadm has written its files.
func (h host) startKubeadmsKubelet(join *cluster.Process) *cluster.Process {
	h.T.Helper()
	h.Eventually(func() error {
		if join.Exited() {
			h.T.Fatal("kubeadm ended early")
		}
		_, err := os.Stat("/var/lib/kubelet/kubeadm-flags.env")
		return err
	})
	return h.runKubeadmsKubelet()
}

func (h host) runKubeadmsKubelet() *cluster.Process {
	h.T.Helper()
	return h.daemon("sh", "-c", `. /var/lib/kubelet/kubeadm-flags.env; exec "$0" $KUBELET_KUBEADM_ARGS "$@"`, filepath.Join(h.Binaries.Dir, "kubelet"),
		"--node-ip", nodeIP, "--config=/var/lib/kubelet/config.yaml",
		"--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf", "--kubeconfig=/etc/kubernetes/kubelet.conf")
}
