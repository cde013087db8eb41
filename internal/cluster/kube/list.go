package kube

import (
	"context"
	"encoding/json"
	"net/url"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// Each calls visit with every item of a list. It holds a page or two at a time.
func Each[T, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), opts metav1.ListOptions, visit func(T) error) error {
	pages := pager.New(func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) { return list(ctx, opts) })
	pages.PageBufferSize = 0
	return pages.EachListItem(ctx, opts, func(item runtime.Object) error { return visit(item.(T)) })
}

type page struct {
	metav1.List
	Items []runtime.Unknown `json:"items"`
}

// ListJSON is [GetJSON] for every item of a list. It uses the selectors of opts.
func ListJSON[T any](ctx context.Context, c *Client, path string, opts metav1.ListOptions) (items []T, err error) {
	list := func(ctx context.Context, opts metav1.ListOptions) (*page, error) {
		return GetJSON[*page](ctx, c, path, url.Values{
			"labelSelector": {opts.LabelSelector}, "fieldSelector": {opts.FieldSelector},
			"limit": {strconv.FormatInt(opts.Limit, 10)}, "continue": {opts.Continue},
		})
	}
	err = Each(ctx, list, opts, func(raw *runtime.Unknown) error {
		items = append(items, *new(T))
		return json.Unmarshal(raw.Raw, &items[len(items)-1])
	})
	return items, err
}
