// Package cluster runs a real Kubernetes control plane on loopback, for the
// demo, the tests and the benchmarks.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const startTimeout = 3 * time.Minute

// ServiceIP is the address at which pods expect the API server.
const ServiceIP = "10.96.0.1"

// A Cluster is etcd, kube-apiserver, kube-controller-manager and
// kube-scheduler, with muster's RBAC and admission policy installed.
type Cluster struct {
	Binaries Binaries
	// Dir has the state and the logs. Stop removes it.
	Dir string
	// Address is the API server's.
	Address string
	// Kubeconfig, Config and Client are an admin's.
	Kubeconfig string
	Config     *rest.Config
	Client     *kubernetes.Clientset
	// Uncached makes the API server, from its next start, serve watches from
	// etcd, so that one can resume across a restart and miss nothing.
	Uncached bool
	// APIServerFlags are added to the API server's own, from its next start.
	APIServerFlags []string

	authority *authority
	etcdURL   string
	processes map[string]*Process
}

// Start returns a Cluster that is ready for use.
func Start(ctx context.Context) (_ *Cluster, err error) {
	c := &Cluster{processes: map[string]*Process{}}
	if c.Binaries, err = Provision(ctx); err != nil {
		return nil, err
	}
	if c.Dir, err = os.MkdirTemp("", "muster-cluster-"); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{c.prepare, c.startServers, c.startControllers, c.install} {
		if err := step(ctx); err != nil {
			c.Stop()
			return nil, fmt.Errorf("start the control plane: %w", err)
		}
	}
	return c, nil
}

// Stop ends every process and removes the state.
func (c *Cluster) Stop() {
	for _, p := range c.processes {
		p.Stop(os.Kill)
	}
	_ = os.RemoveAll(c.Dir)
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) spawn(program string, args ...string) error {
	name := filepath.Base(program)
	p, err := Spawn(Command(context.Background(), program, args...), c.path(name+".log"))
	if err == nil {
		c.processes[name] = p
	}
	return err
}

func (c *Cluster) prepare(context.Context) (err error) {
	if c.Address, err = FreeAddress(); err != nil {
		return err
	}
	if c.authority, err = newAuthority(c.Dir); err != nil {
		return err
	}
	if c.Config, err = c.User("admin", "system:masters"); err != nil {
		return err
	}
	c.Kubeconfig = c.path("kubeconfig")
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return errors.Join(err, WriteKubeconfig(c.Kubeconfig, c.Config))
}

// startServers has a second try, since a port that was free may be taken before etcd binds it.
func (c *Cluster) startServers(ctx context.Context) (err error) {
	for range 2 {
		if err := c.startEtcd(); err != nil {
			return err
		}
		if err = c.StartAPIServer(ctx); err == nil {
			return nil
		}
		etcd := c.processes[filepath.Base(c.Binaries.Etcd)]
		err = fmt.Errorf("%w\nthe log of etcd:\n%s", err, etcd.Tail())
		fmt.Fprintln(os.Stderr, err)
		c.processes["kube-apiserver"].Stop(os.Kill)
		etcd.Stop(os.Kill)
	}
	return err
}

func (c *Cluster) startEtcd() error {
	client, clientErr := FreeAddress()
	peer, peerErr := FreeAddress()
	c.etcdURL = "http://" + client
	return errors.Join(clientErr, peerErr, c.spawn(c.Binaries.Etcd, "--data-dir="+c.path("etcd"), "--log-level=warn",
		"--listen-client-urls="+c.etcdURL, "--advertise-client-urls="+c.etcdURL, "--listen-peer-urls=http://"+peer))
}

// StartAPIServer starts the API server, again after [Cluster.StopAPIServer],
// and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	host, port, _ := net.SplitHostPort(c.Address)
	flags := []string{
		"--etcd-servers=" + c.etcdURL, "--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
		"--permit-address-sharing", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=" + ServiceIP + "/24",
		"--tls-cert-file=" + c.path(serverCert), "--tls-private-key-file=" + c.path(keyFile), "--client-ca-file=" + c.path(caCert),
		"--authorization-mode=Node,RBAC", "--allow-privileged", "--enable-admission-plugins=NodeRestriction", fmt.Sprint("--watch-cache=", !c.Uncached),
		"--service-account-issuer=" + issuer, "--service-account-key-file=" + c.path(keyFile), "--service-account-signing-key-file=" + c.path(keyFile),
	}
	err := c.spawn(filepath.Join(c.Binaries.Dir, "kube-apiserver"), append(flags, c.APIServerFlags...)...)
	if err != nil {
		return err
	}
	server := c.processes["kube-apiserver"]
	err = Poll(ctx, startTimeout, func() error {
		if server.Exited() {
			return nil
		}
		return c.Client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
	if err != nil || server.Exited() {
		return errors.Join(err, fmt.Errorf("kube-apiserver is not ready:\n%s", server.Tail()))
	}
	return nil
}

// StopAPIServer kills the API server.
func (c *Cluster) StopAPIServer() { c.processes["kube-apiserver"].Stop(os.Kill) }

func (c *Cluster) startControllers(context.Context) error {
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
	return errors.Join(
		c.spawn(filepath.Join(c.Binaries.Dir, "kube-controller-manager"),
			append(common, "--root-ca-file="+c.path(caCert), "--kube-api-qps=200", "--kube-api-burst=400")...),
		c.spawn(filepath.Join(c.Binaries.Dir, "kube-scheduler"), common...))
}

// StopControllers leaves the API server alone, for Nodes that nothing keeps alive.
func (c *Cluster) StopControllers() {
	c.processes["kube-controller-manager"].Stop(os.Kill)
	c.processes["kube-scheduler"].Stop(os.Kill)
}

func (c *Cluster) install(ctx context.Context) error {
	err := Poll(ctx, startTimeout, func() error {
		_, err := c.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
	if err == nil {
		_, err = c.Kubectl(ctx, "apply", "-k", filepath.Join(Root(), "manifests", "access"))
	}
	if err != nil {
		return err
	}
	// The server takes a moment to enforce a new policy.
	host, err := c.User("system:serviceaccount:muster-hosts:a", "system:serviceaccounts:muster-hosts")
	if err != nil {
		return err
	}
	nodes := kubernetes.NewForConfigOrDie(host).CoreV1().Nodes()
	return Poll(ctx, startTimeout, func() error {
		_, err := nodes.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "b"}}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil && strings.Contains(err.Error(), "only its own Node") {
			return nil
		}
		return errors.Join(errors.New("the admission policy is not enforced"), err)
	})
}

// Kubectl runs kubectl as the admin, and returns its output.
func (c *Cluster) Kubectl(ctx context.Context, args ...string) (string, error) {
	cmd := Command(ctx, filepath.Join(c.Binaries.Dir, "kubectl"), append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.path("cache")}, args...)...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}
