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

// Intercept puts a proxy between a machine that has a token and the API server.
// sever cuts the proxy's connections.
func (m *Machine) Intercept(intercept Interceptor) (sever func()) {
	m.T.Helper()
	transport, err := rest.TransportFor(m.WithToken(""))
	Must(m.T, err)
	quiet := log.New(io.Discard, "", 0)
	next := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: m.Address})
	next.Transport, next.FlushInterval, next.ErrorLog = transport, -1, quiet

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { intercept(w, req, next) }))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.StartTLS()
	m.T.Cleanup(func() { _ = server.Config.Close() }) // Close would wait for watches

	via := rest.CopyConfig(m.Credentials)
	via.Host, via.CAData = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	m.Use(via)
	return server.CloseClientConnections
}
