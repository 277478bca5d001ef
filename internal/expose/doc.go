// Package expose gives each Consul server of a StatefulSet an address that
// agents outside the cluster can reach.
//
// It keeps one Service for each server, unless host ports do the job, and writes
// the address into an annotation of the server's pod, where client-acl-init
// waits for it. A server cannot change its address while it runs, so each pod's
// annotation is written once. No pod is ever restarted from here.
package expose
