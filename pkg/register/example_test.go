package register_test

import (
	"context"
	"fmt"
	"log"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/muster/muster/pkg/register"
)

func Example() {
	client := fake.NewClientset() // in a program, kubernetes.NewForConfig
	registrar := register.New(
		client.CoreV1().Nodes(), client.CoordinationV1().Leases(corev1.NamespaceNodeLease),
		register.Machine{Name: "db-07", IPs: []netip.Addr{netip.MustParseAddr("192.0.2.7")}})

	node, err := registrar.Register(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(node.Labels[corev1.LabelHostname], node.Status.Addresses[0].Address)
	fmt.Println(node.Status.Conditions[0].Type, node.Status.Conditions[0].Status)
	// registrar.Heartbeat(ctx) now keeps it Ready until a kubelet comes.

	// Output:
	// db-07 192.0.2.7
	// Ready True
}
