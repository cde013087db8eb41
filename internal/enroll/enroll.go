// Package enroll gives a host outside the cluster a credential that it can
// renew by itself and that an admin can revoke: a ServiceAccount named after
// its Node, which the admission policy confines to that Node.
package enroll

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/internal/kube"
)

// Namespace holds the hosts' ServiceAccounts.
const Namespace = "muster-hosts"

// Enroll writes a kubeconfig for node at path, with the server and certificate
// authority of cluster. It returns when the token expires.
func Enroll(ctx context.Context, client *kube.Client, cluster *rest.Config, node, path string, lifetime time.Duration) (time.Time, error) {
	if installed, err := client.PolicyInstalled(ctx); err != nil {
		return time.Time{}, fmt.Errorf("look for the admission policy: %w", err)
	} else if !installed {
		return time.Time{}, errors.New("the admission policy is not installed, so this credential could write every Node; run `kubectl apply -k manifests/access` first")
	}
	cluster = rest.CopyConfig(cluster)
	if err := rest.LoadTLSFiles(cluster); err != nil {
		return time.Time{}, err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: node}, AutomountServiceAccountToken: new(false)}
	_, err := client.ServiceAccounts(Namespace).Create(ctx, account, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return time.Time{}, fmt.Errorf("%w; run `kubectl apply -k manifests/access` first", err)
	} else if err != nil && !apierrors.IsAlreadyExists(err) {
		return time.Time{}, fmt.Errorf("create the ServiceAccount: %w", err)
	}
	t, err := newToken(ctx, client, node, lifetime)
	if err != nil {
		return time.Time{}, err
	}
	return t.expires, store(path, &clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"muster": {
			Server: cluster.Host, CertificateAuthorityData: cluster.CAData, TLSServerName: cluster.ServerName, InsecureSkipTLSVerify: cluster.Insecure,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{node: {Token: t.secret}},
		Contexts:       map[string]*clientcmdapi.Context{"muster": {Cluster: "muster", AuthInfo: node}},
		CurrentContext: "muster",
	})
}

// Revoke ends every token of node's, and reports whether it was enrolled.
func Revoke(ctx context.Context, client *kube.Client, node string) (bool, error) {
	err := client.ServiceAccounts(Namespace).Delete(ctx, node, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// store replaces a kubeconfig in one step, so that a power cut leaves the old
// one or the new one. The file has mode 0600, and keeps its owner.
func store(path string, config *clientcmdapi.Config) error {
	data, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("write %s: it is not a regular file", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".kubeconfig-")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer os.Remove(file.Name())
	if statErr == nil && os.Geteuid() == 0 {
		if owner, ok := old.Sys().(*syscall.Stat_t); ok {
			err = file.Chown(int(owner.Uid), int(owner.Gid))
		}
	}
	_, writeErr := file.Write(data)
	if err := errors.Join(err, writeErr, file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return os.Rename(file.Name(), path)
}
