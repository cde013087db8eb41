package enroll

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/internal/kube"
)

// A token is a host's bearer token and what it says of itself.
type token struct {
	secret          string
	node            string
	issued, expires time.Time
}

func (t *token) lifetime() time.Duration { return t.expires.Sub(t.issued) }

// renewAt leaves two thirds of a token's life for outages and days switched off.
func (t *token) renewAt() time.Time { return t.issued.Add(t.lifetime() / 3) }

// parseToken returns nil unless secret is an enrolled host's token. It checks
// no signature: that is the server's job.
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
	node, ok := NodeOf(claims.Sub)
	if !ok {
		return nil
	}
	return &token{secret, node, time.Unix(claims.Iat, 0), time.Unix(claims.Exp, 0)}
}

// NodeOf returns the Node of the enrolled host with a user name, if it is one.
func NodeOf(user string) (string, bool) {
	return strings.CutPrefix(user, "system:serviceaccount:"+Namespace+":")
}

func newToken(ctx context.Context, client *kube.Client, node string, lifetime time.Duration) (*token, error) {
	secret, err := client.Token(ctx, Namespace, node, lifetime)
	if err != nil {
		return nil, fmt.Errorf("request a token: %w", err)
	}
	t := parseToken(secret)
	if t == nil {
		return nil, errors.New("request a token: the server's answer is not a ServiceAccount token")
	}
	return t, nil
}
