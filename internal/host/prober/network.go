package prober

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/muster/muster/internal/model/probe"
)

type httpProber probe.HTTP

func (p httpProber) Run(ctx context.Context, _ Host) probe.Outcome {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.URL, nil)
	if err != nil {
		return judge(false, "the URL is not valid")
	}
	// Anyone who can read the Node sees the message. A server may repeat the
	// user or the query, escaped in any way, so then none of its words are kept.
	address := request.URL
	hasSecrets := address.User != nil || address.RawQuery != ""
	if user := address.User; user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	// An http.Client would put the whole URL in its errors.
	transport := http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: p.Insecure}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		cause := err.Error()
		if hasSecrets {
			cause, _, _ = strings.Cut(cause, ` "`) // what is quoted came from the server
		}
		return judge(false, "GET %s://%s%s: %s", address.Scheme, address.Host, address.EscapedPath(), cause)
	}
	defer response.Body.Close()
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	if response.StatusCode >= http.StatusOK && response.StatusCode < http.StatusBadRequest {
		return judge(true, "%s", status)
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, probe.MaxMessage)) // the status has decided
	if len(body) == 0 || hasSecrets {
		return judge(false, "%s", status)
	}
	return judge(false, "%s: %s", status, body)
}

type tcpProber probe.TCP

func (p tcpProber) Run(ctx context.Context, _ Host) probe.Outcome {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", p.Address)
	if err != nil {
		return failed(err)
	}
	defer conn.Close()
	return probe.Outcome{State: probe.Passing, Message: "connected to " + p.Address}
}
