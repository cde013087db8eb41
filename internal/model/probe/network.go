package probe

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

// HTTP passes on a status from 200 to 399. It follows no redirect and uses no proxy.
type HTTP struct {
	URL      string
	Insecure bool
}

// Kind implements [Probe].
func (HTTP) Kind() string { return "http" }

// Run implements [Polled].
func (p HTTP) Run(ctx context.Context, _ Host) Outcome {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL, nil)
	if err != nil {
		return failed(err)
	}
	client := http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: p.Insecure}},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return failed(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusBadRequest {
		return Outcome{Passing, "HTTP " + response.Status}
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, MaxMessage)) // the status has decided
	return Outcome{Failing, strings.TrimSuffix(fmt.Sprintf("HTTP %s: %s", response.Status, body), ": ")}
}

// TCP passes if a connection opens.
type TCP struct{ Address string }

// Kind implements [Probe].
func (TCP) Kind() string { return "tcp" }

// Run implements [Polled].
func (p TCP) Run(ctx context.Context, _ Host) Outcome {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address)
	if err != nil {
		return failed(err)
	}
	defer conn.Close()
	return Outcome{Passing, "connected to " + p.Address}
}
