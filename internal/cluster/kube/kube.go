// Package kube is an API client for the few types that muster uses. The stock
// clientset links every API group, which adds 12 MB to a binary on every node.
package kube

import (
	"errors"
	"fmt"
	"net/http"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

type (
	// Nodes is a client for Nodes.
	Nodes = Resource[*corev1.Node, *corev1.NodeList]
	// Pods is a client for Pods.
	Pods = Resource[*corev1.Pod, *corev1.PodList]
	// Leases is a client for Leases.
	Leases = Resource[*coordinationv1.Lease, *coordinationv1.LeaseList]
	// Events is a client for Events.
	Events = Resource[*corev1.Event, *corev1.EventList]
	// ServiceAccounts is a client for ServiceAccounts.
	ServiceAccounts = Resource[*corev1.ServiceAccount, *corev1.ServiceAccountList]
)

// A Client talks to one API server over one connection.
type Client struct {
	// Host is the API server's URL.
	Host string

	http               *http.Client
	core, coordination *restClient
	params             runtime.ParameterCodec
}

// New returns a Client that has made no request yet.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Node{}, &corev1.NodeList{}, &corev1.Pod{}, &corev1.PodList{}, &corev1.Event{}, &corev1.ServiceAccount{})
	scheme.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{}, &coordinationv1.LeaseList{})

	selfPaced := config.QPS < 0 // see LimitWrites
	config = rest.CopyConfig(config)
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	// Callers pace themselves. The default of 5 a second would only delay repairs.
	config.QPS = -1
	config.Dial = dial
	config.WrapTransport = transport.Wrappers(pingSooner, config.WrapTransport)

	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}
	group := func(path string, version schema.GroupVersion) *restClient {
		metav1.AddToGroupVersion(scheme, version)
		config := *config
		config.APIPath, config.GroupVersion = path, &version
		client, groupErr := rest.RESTClientForConfigAndClient(&config, httpClient)
		err = errors.Join(err, groupErr)
		return &restClient{client, selfPaced}
	}
	c := &Client{
		Host:         config.Host,
		http:         httpClient,
		core:         group("/api", corev1.SchemeGroupVersion),
		coordination: group("/apis", coordinationv1.SchemeGroupVersion),
		params:       runtime.NewParameterCodec(scheme),
	}
	if err != nil {
		return nil, fmt.Errorf("set up the API client: %w", err)
	}
	return c, nil
}

// Nodes returns a client for Nodes.
func (c *Client) Nodes() *Nodes {
	return &Nodes{c.core, c.params, "nodes", "", fresh[corev1.Node], fresh[corev1.NodeList]}
}

// Pods returns a client for the Pods in a namespace, or in all if it is empty.
func (c *Client) Pods(namespace string) *Pods {
	return &Pods{c.core, c.params, "pods", namespace, fresh[corev1.Pod], fresh[corev1.PodList]}
}

// Leases returns a client for the Leases in a namespace.
func (c *Client) Leases(namespace string) *Leases {
	return &Leases{c.coordination, c.params, "leases", namespace, fresh[coordinationv1.Lease], fresh[coordinationv1.LeaseList]}
}

// Events returns a client for the namespace where Events about Nodes go.
func (c *Client) Events() *Events {
	return &Events{c.core, c.params, "events", metav1.NamespaceDefault, fresh[corev1.Event], fresh[corev1.EventList]}
}

// ServiceAccounts returns a client for the ServiceAccounts in a namespace.
func (c *Client) ServiceAccounts(namespace string) *ServiceAccounts {
	return &ServiceAccounts{c.core, c.params, "serviceaccounts", namespace, fresh[corev1.ServiceAccount], fresh[corev1.ServiceAccountList]}
}
