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
		return probe.Outcome{State: probe.Passing, Message: "HTTP " + response.Status}
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, probe.MaxMessage)) // the status has decided
	return probe.Outcome{State: probe.Failing, Message: strings.TrimSuffix(fmt.Sprintf("HTTP %s: %s", response.Status, body), ": ")}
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
