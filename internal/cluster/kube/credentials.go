package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // the one auth-provider that kubectl still has
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// AgentConfig finds the agent's credentials: the given file, $KUBECONFIG or
// the pod's own. It never falls back on ~/.kube/config, where trying the agent
// on a laptop would register the laptop in production. It also returns the
// file's path if there is just one.
func AgentConfig(kubeconfig string) (config *rest.Config, path string, err error) {
	paths := filepath.SplitList(os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	if kubeconfig != "" {
		paths = []string{kubeconfig}
	}
	if len(paths) == 0 {
		config, err = rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			err = errors.New("no credentials: give --kubeconfig, set KUBECONFIG, or run in a pod")
		}
		return config, "", err
	}
	if len(paths) == 1 {
		path = paths[0]
	}
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: path, Precedence: paths}
	config, err = load(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}))
	return config, path, err
}

// AdminConfig finds credentials as kubectl does. Each request has a minute.
func AdminConfig(kubeconfig, context string) (*rest.Config, error) {
	config, err := load(likeKubectl(kubeconfig, context))
	if err != nil {
		return nil, err
	}
	config.Timeout = time.Minute
	return config, nil
}

// OwnNamespace returns the namespace that kubectl would use: the context's, or the pod's.
func OwnNamespace(kubeconfig, context string) string {
	namespace, _, _ := likeKubectl(kubeconfig, context).Namespace() // AdminConfig reports a bad file
	return namespace
}

func likeKubectl(kubeconfig, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = kubeconfig, nil
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}

func load(source clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := source.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	return config, nil
}

// ErrLogin means that the kubeconfig's way of getting credentials failed.
var ErrLogin = errors.New("cannot log in")

// LogIn runs config's credential plugin, if it has one. client-go would do so in
// the first request, whose deadline has no time for a person to log in. It keeps
// the result for every client that is made from config.
func LogIn(config *rest.Config) error {
	if config.ExecProvider == nil && config.AuthProvider == nil {
		return nil
	}
	plugin, err := rest.HTTPWrappersForConfig(config, RoundTripFunc(unsent))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLogin, err)
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, "/", nil)
	if err != nil {
		return err
	}
	response, err := plugin.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrLogin, err)
	}
	return response.Body.Close()
}

// unsent answers a request without sending it.
func unsent(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}
