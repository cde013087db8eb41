// Package fleet does the admin commands' work across many Nodes.
package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/cluster/kube"
	"github.com/muster/muster/internal/model/sorting"
)

// A Selection picks Nodes by name or by label. The zero one picks all.
type Selection struct {
	// Names are Node names or values of the hostname label.
	Names    []string
	Selector string
}

// Select returns the selected Nodes in name order. If some names cannot be
// resolved, it returns the other Nodes along with the error.
func Select(ctx context.Context, client *kube.Client, s Selection) ([]*corev1.Node, error) {
	if len(s.Names) == 0 {
		var nodes []*corev1.Node
		if err := eachNode(ctx, client, s.Selector, func(node *corev1.Node) { nodes = append(nodes, node) }); err != nil {
			return nil, err
		}
		return nodes, nil
	}
	nodes, errs := make([]*corev1.Node, len(s.Names)), make([]error, len(s.Names))
	Each(len(s.Names), func(i int) { nodes[i], errs[i] = resolve(ctx, client, strings.TrimPrefix(s.Names[i], "node/")) })
	nodes = slices.DeleteFunc(nodes, func(n *corev1.Node) bool { return n == nil })
	sorting.Sort(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(nodes, func(a, b *corev1.Node) bool { return a.Name == b.Name }), errors.Join(errs...)
}

func resolve(ctx context.Context, client *kube.Client, name string) (*corev1.Node, error) {
	if lower := strings.ToLower(name); len(content.IsDNS1123Subdomain(lower)) == 0 {
		if node, err := getNode(ctx, client, lower); !apierrors.IsNotFound(err) {
			return node, err
		}
	}
	missing := fmt.Errorf("no Node has the name or hostname label %q", name)
	if name == "" || len(content.IsLabelValue(name)) > 0 {
		return nil, missing // and it must not be read as a selector
	}
	selector := fmt.Sprintf("%s in (%s,%s)", corev1.LabelHostname, name, strings.ToLower(name))
	matches, err := client.Nodes().List(ctx, metav1.ListOptions{LabelSelector: selector})
	switch {
	case err != nil:
		return nil, fmt.Errorf("list Nodes: %w", err)
	case len(matches.Items) == 0:
		return nil, missing
	case len(matches.Items) == 1:
		return &matches.Items[0], nil
	}
	var names []string
	for _, node := range matches.Items {
		names = append(names, node.Name)
	}
	return nil, fmt.Errorf("hostname %q is ambiguous; name one of its Nodes: %s", name, strings.Join(names, ", "))
}

func getNode(ctx context.Context, client *kube.Client, name string) (*corev1.Node, error) {
	node, err := client.Nodes().Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read Node %s: %w", name, err)
	}
	return node, nil
}

func eachNode(ctx context.Context, client *kube.Client, selector string, visit func(*corev1.Node)) error {
	err := kube.Each(ctx, client.Nodes().List, metav1.ListOptions{LabelSelector: selector}, func(node *corev1.Node) error {
		node.ManagedFields, node.Status.Images = nil, nil // most of a Node's size
		visit(node)
		return nil
	})
	if err != nil {
		return fmt.Errorf("list Nodes: %w", err)
	}
	return nil
}

// Each calls do for 0 to n-1, with a few requests under way at a time.
func Each(n int, do func(i int)) {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = group.Wait() // do reports its own errors
}

// SomeNames lists the first few.
func SomeNames(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
