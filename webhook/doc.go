// Package webhook turns a pod into the JSON Patch that connects it to Consul.
//
// The decision is one function with no I/O, from a pod and the values to
// add-only operations or a reason for having none. It reads only the fields
// that it needs and never writes the pod back, so fields that it does not know
// are safe. NewHandler serves it to the API server, and Injector.Patch offers
// it offline.
package webhook
