// Package state makes Consul hold what documents declare.
//
// Load reads and checks documents, NewPlan compares them with Consul, and
// Plan.Apply writes what differs. There is no state file: who owns an object,
// and what was last written to it, is a mark in Consul's KV store (marks.go).
// Each kind has a file that says how to check, read and write it.
package state
