package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

// Token returns a new token for the ServiceAccount that account names. Admission
// sees account's labels and annotations on the request.
func (c *Client) Token(ctx context.Context, account metav1.ObjectMeta, lifetime time.Duration) (string, error) {
	metadata, _ := json.Marshal(account) // strings always marshal
	body := fmt.Appendf(nil, `{"metadata":%s,"spec":{"expirationSeconds":%d}}`, metadata, lifetime/time.Second)
	post := c.core.once(http.MethodPost).Namespace(account.Namespace).Resource("serviceaccounts").Name(account.Name).SubResource("token")
	answer, err := exchange[struct{ Status struct{ Token string } }](ctx, c, post.Body(body))
	return answer.Status.Token, err
}

// A User is someone that the server knows.
type User struct {
	Username string
	Extra    map[string][]string
}

// Identity returns who the server takes the client to be.
func (c *Client) Identity(ctx context.Context) (User, error) {
	post := c.core.once(http.MethodPost).AbsPath("/apis/authentication.k8s.io/v1/selfsubjectreviews")
	answer, err := exchange[struct{ Status struct{ UserInfo User } }](ctx, c, post.Body([]byte("{}")))
	return answer.Status.UserInfo, err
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

// GetJSON reads what is at an API path into a T.
func GetJSON[T any](ctx context.Context, c *Client, path string, query url.Values) (T, error) {
	request := c.core.Get().AbsPath(path)
	for name := range query {
		request.Param(name, query.Get(name))
	}
	return exchange[T](ctx, c, request)
}

// exchange speaks JSON, and reads the answer into a T, which need have only the
// fields that its caller uses. That keeps a whole API group out of the binary.
func exchange[T any](ctx context.Context, c *Client, request *rest.Request) (value T, err error) {
	result := c.core.do(ctx, request.SetHeader("Accept", runtime.ContentTypeJSON).SetHeader("Content-Type", runtime.ContentTypeJSON))
	if err := result.Error(); err != nil {
		return value, err
	}
	body, _ := result.Raw() // its error is the one above, with less detail
	if err := json.Unmarshal(body, &value); err != nil {
		return value, fmt.Errorf("read %s: %w", request.URL().Path, err)
	}
	return value, nil
}
