package state

import (
	"context"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"
	"golang.org/x/sync/errgroup"
)

// kind is a kind of object in Consul, as marks spell it.
type kind string

const (
	kindPolicy  kind = "policy"
	kindRole    kind = "role"
	kindToken   kind = "token"
	kindService kind = "service"
	kindQuery   kind = "query"
	kindKey     kind = "key"
	// kindDatacenter has only marks. They lead an owner to its keys in other datacenters.
	kindDatacenter kind = "datacenter"
)

// A driver reads and writes one kind.
type driver struct {
	kind kind
	// read sets each change's have, or its Err. Its own error fails them all.
	read func(*session, context.Context, []*Change) error
	// write carries out the changes and their marks, and calls finish for each.
	write func(*session, context.Context, []*Change)
}

// drivers is in the order of dependency.
var drivers = []driver{
	{kindPolicy, (*session).readPolicies, oneByOne((*session).writePolicy)},
	{kindRole, (*session).readRoles, oneByOne((*session).writeRole)},
	{kindToken, (*session).readTokens, oneByOne((*session).writeToken)},
	{kindService, (*session).readServices, oneByOne((*session).writeService)},
	{kindQuery, (*session).readQueries, oneByOne((*session).writeQuery)},
	{kindKey, (*session).readKeys, (*session).writeKeys},
}

// ref identifies an object in Consul.
type ref struct {
	kind kind
	id   string
	// datacenter is "" for the servers' own.
	datacenter string
}

func (r ref) markName() string { return string(r.kind) + "/" + r.id }

func parseMarkName(name, datacenter string) ref {
	kindName, id, _ := strings.Cut(name, "/")
	return ref{kind(kindName), id, datacenter}
}

func (r ref) String() string {
	if r.datacenter != "" {
		return fmt.Sprintf("%s %q in %s", r.kind, r.id, r.datacenter)
	}
	return fmt.Sprintf("%s %q", r.kind, r.id)
}

// A resource is an object as it is declared, or as Consul holds it.
type resource interface {
	ref() ref
	fields() fields
}

// as returns a resource as its own type, and nil for nil.
func as[T resource](r resource) T {
	typed, _ := r.(T)
	return typed
}

func reading(ctx context.Context, datacenter string) *api.QueryOptions {
	return (&api.QueryOptions{Datacenter: datacenter}).WithContext(ctx)
}

func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// parallelism is far below the 200 connections that a server allows one address.
const parallelism = 4

// inParallel stops at the first error.
func inParallel[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelism)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
