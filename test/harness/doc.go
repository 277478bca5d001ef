// Package harness runs the real programs that legate works with, on loopback:
// etcd, kube-apiserver, Consul and legate's own binaries. The demo uses it
// too, so it returns errors; Must adapts it to tests.
//
// Nothing here needs root. Programs come from the tools directory that
// hack/tools.sh fills, or from PATH.
package harness
