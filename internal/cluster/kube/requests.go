package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
)

// Token returns a new token for the ServiceAccount that account names. Admission
// sees account's labels and annotations on the request.
func (c *Client) Token(ctx context.Context, account metav1.ObjectMeta, lifetime time.Duration) (string, error) {
	request := &authenticationv1.TokenRequest{
		ObjectMeta: account,
		Spec:       authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime.Seconds()))},
	}
	post := c.auth.once(http.MethodPost).AbsPath("/api/v1").Namespace(account.Namespace).Resource("serviceaccounts").Name(account.Name).SubResource("token")
	err := c.auth.do(ctx, post.Body(request)).Into(request)
	return request.Status.Token, err
}

// Identity returns who the server takes the client to be.
func (c *Client) Identity(ctx context.Context) (authenticationv1.UserInfo, error) {
	var review authenticationv1.SelfSubjectReview
	err := c.auth.once(http.MethodPost).Resource("selfsubjectreviews").Body(&review).Do(ctx).Into(&review)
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

// GetJSON reads what is at an API path into a T, which need have only the fields
// that its caller uses. That keeps a whole API group out of the binary.
func GetJSON[T any](ctx context.Context, c *Client, path string, query url.Values) (value T, err error) {
	request := c.core.Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON)
	for name := range query {
		request.Param(name, query.Get(name))
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return value, err
	}
	body, _ := result.Raw() // its error is the one above, with less detail
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}
