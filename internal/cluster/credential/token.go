package credential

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

// DefaultLifetime is that of a host's token.
const DefaultLifetime = 30 * 24 * time.Hour

// A Token is a ServiceAccount's bearer token and what it says of itself.
type Token struct {
	Secret          string
	namespace, name string
	issued, Expires time.Time
}

func (t *Token) lifetime() time.Duration { return t.Expires.Sub(t.issued) }

// renewAt leaves two thirds of a token's life for outages and days switched off.
func (t *Token) renewAt() time.Time { return t.issued.Add(t.lifetime() / 3) }

// parseToken returns nil unless secret is a ServiceAccount's token that expires.
// It checks no signature: that is the server's job.
func parseToken(secret string) *Token {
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
	return &Token{secret, namespace, name, time.Unix(claims.Iat, 0), time.Unix(claims.Exp, 0)}
}

// NewToken asks the server for a token for account.
func NewToken(ctx context.Context, client *kube.Client, account metav1.ObjectMeta, lifetime time.Duration) (*Token, error) {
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
func (t *Token) whyRefused() string {
	if time.Now().After(t.Expires) {
		return "expired on " + t.Expires.UTC().Format(time.RFC3339)
	}
	return "is not accepted, and may have been revoked"
}
