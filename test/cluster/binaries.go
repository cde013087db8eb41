package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	condaVersion = "1.34.3"
	fromSource   = "source"
)

// Root returns the repository's top directory.
func Root() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "controlplane")); err == nil {
			break
		}
	}
	return dir
}

// Binaries locates the control plane's programs.
type Binaries struct {
	Etcd string
	// Dir has kubectl and the kube-* programs, and from conda-forge the kubelet.
	Dir string
}

// Provision returns the control plane's programs, getting them on first use.
// $MUSTER_KUBE chooses them: a version on conda-forge, or "source" for the one
// pinned in hack/controlplane. By default it is conda-forge if micromamba is there.
func Provision(ctx context.Context) (b Binaries, err error) {
	version := fromSource
	if _, err := exec.LookPath("micromamba"); err == nil && runtime.GOOS == "linux" {
		version = condaVersion
	}
	version = cmp.Or(os.Getenv("MUSTER_KUBE"), version)

	module := filepath.Join(Root(), "hack", "controlplane")
	pins, err := os.ReadFile(filepath.Join(module, "go.mod"))
	if err != nil {
		return b, err
	}
	pin := fmt.Sprintf("%.4x", sha256.Sum256(pins))
	build := func(args ...string) error {
		return run(ctx, module, "go", append([]string{"build", "-trimpath"}, args...)...)
	}
	// The etcd that distributions ship is too old for the API server's watches.
	etcd, err := cached("etcd-"+pin, "Building etcd, which takes about a minute", func(dir string) error {
		return build("-o", filepath.Join(dir, "etcd"), "go.etcd.io/etcd/server/v3")
	})
	if err != nil {
		return b, err
	}
	var dir string
	if version == fromSource {
		dir, err = cached("kubernetes-"+pin, "Building Kubernetes, which takes about ten minutes on two cores", func(dir string) error {
			return build("-ldflags", versionStamp(string(pins)), "-o", filepath.Join(dir, "bin")+"/",
				"k8s.io/kubernetes/cmd/kube-apiserver", "k8s.io/kubernetes/cmd/kube-controller-manager",
				"k8s.io/kubernetes/cmd/kube-scheduler", "k8s.io/kubernetes/cmd/kubectl")
		})
	} else {
		dir, err = cached("kubernetes-"+version, "Fetching Kubernetes "+version+" from conda-forge", func(dir string) error {
			return run(ctx, module, "micromamba", "create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge",
				"kubernetes-server="+version, "kubernetes-client="+version)
		})
	}
	return Binaries{filepath.Join(etcd, "etcd"), filepath.Join(dir, "bin")}, err
}

// versionStamp is needed because a plain build calls itself v0.0.0.
func versionStamp(goMod string) string {
	_, rest, _ := strings.Cut(goMod, "k8s.io/kubernetes v")
	version := strings.Fields(rest)[0]
	parts := strings.Split(version, ".")
	const variable = " -X k8s.io/component-base/version."
	return "-s -w" + variable + "gitVersion=v" + version + variable + "gitMajor=" + parts[0] + variable + "gitMinor=" + parts[1]
}

// cached returns a directory that fill has completed, now or in an earlier run.
func cached(name, message string, fill func(dir string) error) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "muster", name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(dir + ".lock") // test packages run in parallel
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	done := filepath.Join(dir, ".complete")
	if _, err := os.Stat(done); err == nil {
		return dir, nil
	}
	fmt.Fprintf(os.Stderr, "%s. It is kept in %s.\n", message, dir)
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(done, nil, 0o644)
}

func run(ctx context.Context, dir, name string, args ...string) error {
	cmd := Command(ctx, name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0")
	began, finished := time.Now(), make(chan struct{})
	defer close(finished)
	go func() {
		for tick := time.Tick(time.Minute); ; {
			select {
			case <-finished:
				return
			case <-tick:
				fmt.Fprintf(os.Stderr, "  still at it after %v\n", time.Since(began).Round(time.Minute))
			}
		}
	}()
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// Build builds one of the repository's commands as it is shipped.
func Build(ctx context.Context, pkg, output string) error {
	return run(ctx, Root(), "go", "build", "-trimpath", "-tags", "nethttpomithttp2", "-gcflags=all=-l", "-gcflags=k8s.io/...=-l -d=wrapglobalmapctl=2",
		"-ldflags", "-s -w -funcalign=4", "-o", output, pkg)
}
