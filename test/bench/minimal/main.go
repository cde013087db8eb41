// Command minimal creates a Node and watches it: the least that any agent must
// do, as a baseline. Its arguments are a kubeconfig and the Node's name.
package main

import (
	"context"
	"log"
	"os"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/kube"
)

func main() {
	if err := run(context.Background(), os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig, name string) error {
	config, _, err := kube.AgentConfig(kubeconfig)
	if err != nil {
		return err
	}
	client, err := kube.New(config)
	if err != nil {
		return err
	}
	node, err := client.Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	w, err := client.Nodes().Watch(ctx, metav1.SingleObject(node.ObjectMeta))
	if err != nil {
		return err
	}
	for event := range w.ResultChan() {
		log.Print(event.Type)
	}
	return nil
}
