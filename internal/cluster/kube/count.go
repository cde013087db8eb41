package kube

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// CountNodes returns how many Nodes a label selector picks. It asks for a table,
// which has a short row for each where a list would have the whole Node.
func (c *Client) CountNodes(ctx context.Context, selector string) (int, error) {
	request := c.core.list().Resource("nodes").Param("includeObject", string(metav1.IncludeNone)).
		SetHeader("Accept", "application/json;as=Table;g=meta.k8s.io;v=v1")
	if selector == "" {
		request.Param("limit", "1") // the server counts the rest, but not with a selector
	} else {
		request.Param("labelSelector", selector)
	}
	body, err := request.DoRaw(ctx)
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
