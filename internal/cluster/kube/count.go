package kube

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Count returns how many objects a label selector picks. It asks for a table,
// which has a short row for each where a list would have the whole object.
func (r *Resource[T, L]) Count(ctx context.Context, selector string) (int, error) {
	opts := metav1.ListOptions{Limit: 1} // the server counts the rest, but not with a selector
	if selector != "" {
		opts = metav1.ListOptions{LabelSelector: selector, ResourceVersion: "0"} // from its cache
	}
	request := r.at(r.client.once(http.MethodGet), &opts).Param("includeObject", string(metav1.IncludeNone)).
		SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	body, err := r.client.do(ctx, request).Raw()
	if err != nil {
		return 0, err
	}
	var table struct {
		Metadata struct{ RemainingItemCount int }
		Rows     []struct{}
	}
	err = json.Unmarshal(body, &table)
	return len(table.Rows) + table.Metadata.RemainingItemCount, err
}
