package rig

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"
)

// An Interceptor sees a request on its way to the API server, which is next.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Via returns a token's credentials, for a proxy in front of the API server.
func (r *Rig) Via(credentials *rest.Config, intercept Interceptor) *rest.Config {
	r.T.Helper()
	transport, err := rest.TransportFor(r.WithToken(""))
	Must(r.T, err)
	quiet := log.New(io.Discard, "", 0)
	next := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: r.Address})
	next.Transport, next.FlushInterval, next.ErrorLog = transport, -1, quiet

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { intercept(w, req, next) }))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	r.T.Cleanup(func() { _ = server.Config.Close() }) // Close would wait for watches

	via := rest.CopyConfig(credentials)
	via.Host, via.CAData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return via
}

// Intercept puts a proxy between the machine and the API server.
func (m *Machine) Intercept(intercept Interceptor) {
	m.T.Helper()
	m.Use(m.Via(m.Credentials, intercept))
}
