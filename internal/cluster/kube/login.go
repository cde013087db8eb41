package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"k8s.io/client-go/rest"
)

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
