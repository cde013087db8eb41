package enroll

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/kube"
)

// A token is a ServiceAccount's bearer token and what it says of itself.
type token struct {
	secret          string
	namespace, name string
	issued, expires time.Time
}

func (t *token) lifetime() time.Duration { return t.expires.Sub(t.issued) }

// renewAt leaves two thirds of a token's life for outages and days switched off.
func (t *token) renewAt() time.Time { return t.issued.Add(t.lifetime() / 3) }

// parseToken returns nil unless secret is a ServiceAccount's token that expires.
// It checks no signature: that is the server's job.
func parseToken(secret string) *token {
	parts := strings.Split(secret, ".")
	if len(parts) != 3 {
		return nil
	}
	var claims struct {
		Sub      string
		Iat, Exp int64
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Exp <= claims.Iat {
		return nil
	}
	namespace, name, ok := SplitAccount(claims.Sub)
	if !ok {
		return nil
	}
	return &token{secret, namespace, name, time.Unix(claims.Iat, 0), time.Unix(claims.Exp, 0)}
}

// SplitAccount returns the ServiceAccount that a user name stands for, if any.
func SplitAccount(user string) (namespace, name string, ok bool) {
	account, ok := strings.CutPrefix(user, "system:serviceaccount:")
	if !ok {
		return "", "", false
	}
	return strings.Cut(account, ":")
}

func newToken(ctx context.Context, client *kube.Client, account metav1.ObjectMeta, lifetime time.Duration) (*token, error) {
	secret, err := client.Token(ctx, account, lifetime)
	if err != nil {
		return nil, fmt.Errorf("request a token: %w", err)
	}
	t := parseToken(secret)
	if t == nil {
		return nil, errors.New("request a token: the server's answer is not a ServiceAccount token")
	}
	return t, nil
}

// whyRefused says why the server answered a request with "Unauthorized".
func (t *token) whyRefused() string {
	if time.Now().After(t.expires) {
		return "expired on " + t.expires.UTC().Format(time.RFC3339)
	}
	return "is not accepted, and may have been revoked"
}
