// Package cluster gives the end-to-end tests real Kubernetes clusters, from
// kind or from Linux namespaces.
//
// Every node can reach every other node's address. Pod networks are routed
// within a cluster and not between clusters.
package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// Spec describes a cluster.
type Spec struct {
	Name string
	// Nodes numbers the nodes from 1 to 9, the control plane first. No two clusters share a number.
	Nodes []int
	// Ports are the first node's TCP ports that the tests call.
	Ports []int
}

// Provider makes clusters.
type Provider interface {
	// Start makes a cluster, or returns the one that an earlier run kept.
	Start(ctx context.Context, spec Spec) (Cluster, error)
	// ConsulImage returns Consul's image, and its name.
	ConsulImage(ctx context.Context) (string, v1.Image, error)
	// RemoveAll removes every cluster of this provider, an earlier run's too.
	RemoveAll(ctx context.Context) error
}

// Cluster is a running cluster.
type Cluster interface {
	// Kubeconfig is the path of an administrator's kubeconfig.
	Kubeconfig() string
	// Nodes names the nodes in the order of Spec.Nodes.
	Nodes() []string
	// Address returns a loopback address that leads to one of Spec.Ports.
	Address(ctx context.Context, port int) (string, error)
	// Load imports an image archive on a node.
	Load(ctx context.Context, node, archive string) error
	// On runs a command as root on a node, and returns its output.
	On(ctx context.Context, node string, command ...string) (string, error)
	// SetDNSZone gives the cluster's CoreDNS one further stanza, in place of any earlier one.
	SetDNSZone(ctx context.Context, stanza string) error
	// StopNode ends a node with no warning to its pods or peers.
	StopNode(ctx context.Context, node string) error
	// StartNode brings a stopped node back. It may have lost its images.
	StartNode(ctx context.Context, node string) error
}

// Choose returns the provider of that name. With none, it is kind where a
// Docker engine runs. Unless keep is set, the clusters are meant to end with this process.
func Choose(ctx context.Context, name string, keep bool) (Provider, error) {
	state, err := StateDir()
	if err != nil {
		return nil, err
	}
	if name == "" {
		name = "namespaces"
		if _, err := Run(ctx, "docker", "info"); err == nil {
			name = "kind"
		}
	}
	switch name {
	case "kind":
		return kind{state: state}, nil
	case "namespaces":
		return newNamespaces(ctx, state, keep)
	}
	return nil, fmt.Errorf("there is no provider %q: use kind or namespaces", name)
}

// StateDir is where the clusters keep their files. node.sh agrees with it.
func StateDir() (string, error) {
	dir := os.Getenv("LEGATE_E2E_STATE")
	if dir == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("finding a place for the clusters: %w: set LEGATE_E2E_STATE", err)
		}
		dir = filepath.Join(cache, "legate-e2e")
	}
	return dir, os.MkdirAll(dir, 0o700)
}

// Run returns a program's standard output. Its error holds all that the program printed.
func Run(ctx context.Context, program string, args ...string) (string, error) {
	return output(exec.CommandContext(ctx, program, args...))
}

func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(cmd.Args, " "), err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}
