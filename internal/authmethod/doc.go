// Package authmethod is server-acl-init's work in Consul: it finds and proves
// the way Consul verifies this cluster's tokens, registers that as an auth
// method, and grants each opted-in namespace its rights.
//
// Every pass reads what is there and writes only the difference, in an order
// that is safe to interrupt. No pass relies on a lock or on an earlier one, so
// two copies may run at once.
package authmethod
