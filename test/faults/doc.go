// Package faults breaks three Consul servers, the API server and
// server-acl-init while pods are being created, and then checks that every pod
// has a working token, that none lost it, and that no other token is left.
//
// Run it with make faults. It needs Linux, ip and nft, and either root or
// unprivileged user namespaces.
package faults
