// Package v1alpha1 holds the kinds that declare what lives in Consul. The same
// types are the CRDs and the documents of legate plan and legate apply.
//
// After a change here, run hack/generate.sh.
//
// +kubebuilder:object:generate=true
// +groupName=legate.consul
package v1alpha1
