// Package doctor walks the path from a new pod to a working Consul agent, and
// says of each hop that it works, or why it does not and what to do.
//
// Adding a check is adding a row to checks.go, its causes to causes.go, and
// their entries to docs/troubleshooting.md.
//
// It leaves nothing behind: its pods are dry runs, its gossip announces no
// member, and it logs out of what it logs in to, also when interrupted.
package doctor
