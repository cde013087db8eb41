package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
)

// PolicyName names the shipped ValidatingAdmissionPolicy and its binding.
const PolicyName = "muster"

// Token returns a new token for a ServiceAccount.
func (c *Client) Token(ctx context.Context, namespace, name string, lifetime time.Duration) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))}}
	err := c.auth.Post().AbsPath("/api/v1").Namespace(namespace).Resource("serviceaccounts").Name(name).SubResource("token").
		Body(request).Do(ctx).Into(request)
	return request.Status.Token, err
}

// Identity returns who the server takes the client to be.
func (c *Client) Identity(ctx context.Context) (authenticationv1.UserInfo, error) {
	var review authenticationv1.SelfSubjectReview
	err := c.auth.Post().Resource("selfsubjectreviews").Body(&review).Do(ctx).Into(&review)
	return review.Status.UserInfo, err
}

// Version returns the server's version, and its clock to the second.
func (c *Client) Version(ctx context.Context) (info version.Info, now time.Time, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.core.Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return info, now, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return info, now, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return info, now, fmt.Errorf("the server answered %s", response.Status)
	}
	if err := json.NewDecoder(response.Body).Decode(&info); err != nil {
		return info, now, fmt.Errorf("read the server's version: %w", err)
	}
	now, err = http.ParseTime(response.Header.Get("Date"))
	return info, now, err
}

// PolicyInstalled reports whether the admission policy and its binding exist.
func (c *Client) PolicyInstalled(ctx context.Context) (bool, error) {
	for _, resource := range []string{"validatingadmissionpolicies", "validatingadmissionpolicybindings"} {
		err := c.core.Get().AbsPath("/apis/admissionregistration.k8s.io/v1", resource, PolicyName).
			SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Error()
		if apierrors.IsNotFound(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	return true, nil
}
