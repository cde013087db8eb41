package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// A Resource is a client for objects of type T, whose list is an L, with the
// methods of its counterpart in a clientset. client-go's gentype is the same
// thing, but links the fake client and OpenAPI with it.
type Resource[T object, L runtime.Object] struct {
	client          *restClient
	params          runtime.ParameterCodec
	name, namespace string
	newObject       func() T
	newList         func() L
}

type object interface {
	runtime.Object
	metav1.Object
}

func fresh[T any]() *T { return new(T) }

func (r *Resource[T, L]) at(request *rest.Request, options runtime.Object) *rest.Request {
	return request.NamespaceIfScoped(r.namespace, r.namespace != "").Resource(r.name).VersionedParams(options, r.params)
}

func send[T runtime.Object](ctx context.Context, c *restClient, result T, request *rest.Request) (T, error) {
	return result, c.do(ctx, request).Into(result)
}

// Get reads an object.
func (r *Resource[T, L]) Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error) {
	return send(ctx, r.client, r.newObject(), r.at(r.client.Get(), &opts).Name(name))
}

// List reads one page of objects.
func (r *Resource[T, L]) List(ctx context.Context, opts metav1.ListOptions) (L, error) {
	return send(ctx, r.client, r.newList(), r.at(r.client.once(http.MethodGet), &opts))
}

// Watch follows objects until ctx ends. It gives up if the server has not answered within [RequestTimeout].
func (r *Resource[T, L]) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(RequestTimeout, cancel).Stop()
	return r.at(r.client.once(http.MethodGet), &opts).Watch(ctx)
}

// Create stores a new object.
func (r *Resource[T, L]) Create(ctx context.Context, object T, opts metav1.CreateOptions) (T, error) {
	return send(ctx, r.client, r.newObject(), r.at(r.client.once(http.MethodPost), &opts).Body(object))
}

// Update replaces an object.
func (r *Resource[T, L]) Update(ctx context.Context, object T, opts metav1.UpdateOptions) (T, error) {
	return send(ctx, r.client, r.newObject(), r.at(r.client.once(http.MethodPut), &opts).Name(object.GetName()).Body(object))
}

// Patch changes an object.
func (r *Resource[T, L]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (T, error) {
	request := r.client.once(http.MethodPatch).SetHeader("Content-Type", string(pt))
	return send(ctx, r.client, r.newObject(), r.at(request, &opts).Name(name).SubResource(subresources...).Body(data))
}

// Delete removes an object.
func (r *Resource[T, L]) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	return r.client.do(ctx, r.at(r.client.once(http.MethodDelete), &metav1.GetOptions{}).Name(name).Body(&opts)).Error()
}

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
