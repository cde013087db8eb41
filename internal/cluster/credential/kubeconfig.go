package credential

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The context's name tells the files that we write from each other, and from
// any other kubeconfig that has a ServiceAccount's token.
const (
	HostContext = "muster"
	JoinContext = "muster-join"
)

// ClusterOf returns how config reaches its server, with no file left to read.
func ClusterOf(config *rest.Config) (*clientcmdapi.Cluster, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{
		Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
	}
	if config.Proxy != nil {
		proxy, err := config.Proxy(&http.Request{}) // a kubeconfig's is the same for every request
		if err != nil {
			return nil, err
		}
		cluster.ProxyURL = proxy.String()
	}
	return cluster, nil
}

// Write stores a kubeconfig that has t. context is [HostContext] or [JoinContext].
// install is kept for [InstallOf], so that an agent need not search for it.
func Write(path, context, install string, cluster *clientcmdapi.Cluster, t *Token) error {
	return store(path, &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{context: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{t.name: {Token: t.Secret}},
		Contexts:       map[string]*clientcmdapi.Context{context: {Cluster: context, AuthInfo: t.name, Namespace: install}},
		CurrentContext: context,
	})
}

// load returns a kubeconfig and its current user.
func load(path string) (*clientcmdapi.Config, *clientcmdapi.AuthInfo, error) {
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read %s: %w", path, err)
	}
	context := config.Contexts[config.CurrentContext]
	if context == nil || config.AuthInfos[context.AuthInfo] == nil {
		return nil, nil, errors.New(path + " has no current user")
	}
	return config, config.AuthInfos[context.AuthInfo], nil
}

// writtenForHost reports whether enrolling or joining wrote the file that has t.
func writtenForHost(path string, t *Token) bool {
	config, _, err := load(path)
	return err == nil && config.CurrentContext == HostContext && config.Contexts[HostContext].AuthInfo == t.name
}

// InstallOf returns the namespace of the install that the file at path was
// written for. It is empty for any file that [Write] did not write.
func InstallOf(path string) string {
	config, user, err := load(path)
	if err != nil || config.CurrentContext != HostContext && config.CurrentContext != JoinContext {
		return ""
	}
	context := config.Contexts[config.CurrentContext]
	if t := parseToken(user.Token); t == nil || t.name != context.AuthInfo {
		return ""
	}
	return context.Namespace
}

// vacant reports whether there is no file at path, or an empty one.
func vacant(path string) (bool, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return true, nil
	case err != nil:
		return false, err
	case !info.Mode().IsRegular():
		return false, fmt.Errorf("%s is not a regular file", path)
	}
	return info.Size() == 0, nil
}

// CheckReplaceable returns an error if path holds anything but an earlier
// credential of one account, since it may be an admin's only one.
func CheckReplaceable(path, namespace, name string) error {
	free, err := vacant(path)
	if free || err != nil {
		return err
	}
	config, user, err := load(path)
	if errors.Is(err, fs.ErrPermission) {
		return err
	}
	if err == nil && len(config.AuthInfos) == 1 {
		t := parseToken(user.Token)
		if t != nil && t.namespace == namespace && t.name == name {
			return nil
		}
	}
	return fmt.Errorf("%s exists, and is not an earlier credential of %s; name another file with --output, or remove it", path, name)
}

func store(path string, config *clientcmdapi.Config) error {
	data, err := clientcmd.Write(*config)
	if err != nil {
		return err
	}
	return writeSecret(path, data)
}

// writeSecret replaces a file in one step, so that a power cut leaves the old
// one or the new one. The file has mode 0600, and keeps its owner.
func writeSecret(path string, data []byte) error {
	err := replace(path, data)
	if err == nil {
		return nil
	}
	// Leave out the temporary file's name, so that one fault always reads the same.
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	return fmt.Errorf("write %s: %w", path, err)
}

// tempPrefix differs between files, so that no write removes another's temporary file.
func tempPrefix(path string) string {
	return fmt.Sprintf(".kubeconfig-%.4x-", sha256.Sum256([]byte(filepath.Base(path))))
}

// removeLeftovers deletes the secrets that were left when a write to path was killed.
func removeLeftovers(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // the write that follows reports a bad directory
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix(path)) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

func replace(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, statErr := os.Stat(path)
	if statErr == nil && !old.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	removeLeftovers(path)
	file, err := os.CreateTemp(filepath.Dir(path), tempPrefix(path))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if statErr == nil && os.Geteuid() == 0 {
		if owner, ok := old.Sys().(*syscall.Stat_t); ok {
			err = file.Chown(int(owner.Uid), int(owner.Gid))
		}
	}
	_, writeErr := file.Write(data)
	if err := errors.Join(err, writeErr, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	// The new name must be on disk before the next step relies on it.
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync() // not every file system can
		dir.Close()
	}
	return nil
}
