package cluster

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// kindPrefix marks the clusters that RemoveAll may delete.
const kindPrefix = "legate-e2e-"

type kind struct{ state string }

type kindCluster struct {
	name, kubeconfig string
	nodes            []string
}

func (k kind) Start(ctx context.Context, spec Spec) (Cluster, error) {
	c := &kindCluster{name: kindPrefix + spec.Name, kubeconfig: filepath.Join(k.state, spec.Name+".kubeconfig")}
	existing, err := Run(ctx, "kind", "get", "clusters")
	if err != nil {
		return nil, err
	}
	verb := []string{"export", "kubeconfig"}
	if !slices.Contains(strings.Fields(existing), c.name) {
		verb = []string{"create", "cluster", "--config", "-", "--wait", "5m"}
	}
	cmd := exec.CommandContext(ctx, "kind", append(verb, "--name", c.name, "--kubeconfig", c.kubeconfig)...)
	cmd.Stdin = strings.NewReader(kindConfig(spec))
	if _, err := output(cmd); err != nil {
		return nil, err
	}
	nodes, err := Run(ctx, "kind", "get", "nodes", "--name", c.name)
	// NAME-control-plane sorts before NAME-worker.
	c.nodes = slices.Sorted(strings.FieldsSeq(nodes))
	return c, err
}

func kindConfig(spec Spec) string {
	var ports []string
	for _, port := range spec.Ports {
		ports = append(ports, fmt.Sprintf("{containerPort: %d, listenAddress: 127.0.0.1}", port))
	}
	return fmt.Sprintf(`kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking: {podSubnet: 10.%d.0.0/16}
nodes:
- {role: control-plane, extraPortMappings: [%s]}
%s`, 240+spec.Nodes[0], strings.Join(ports, ", "), strings.Repeat("- {role: worker}\n", len(spec.Nodes)-1))
}

func (kind) ConsulImage(ctx context.Context) (string, v1.Image, error) {
	image := cmp.Or(os.Getenv("E2E_CONSUL_IMAGE"), "hashicorp/consul:1.14.11")
	reference, err := name.ParseReference(image)
	if err != nil {
		return "", nil, fmt.Errorf("E2E_CONSUL_IMAGE: %w", err)
	}
	pulled, err := remote.Image(reference, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	return image, pulled, err
}

func (k kind) RemoveAll(ctx context.Context) error {
	existing, err := Run(ctx, "kind", "get", "clusters")
	for cluster := range strings.FieldsSeq(existing) {
		if short, ours := strings.CutPrefix(cluster, kindPrefix); ours && err == nil {
			_, err = Run(ctx, "kind", "delete", "cluster", "--name", cluster, "--kubeconfig", filepath.Join(k.state, short+".kubeconfig"))
		}
	}
	return err
}

func (c *kindCluster) Kubeconfig() string { return c.kubeconfig }
func (c *kindCluster) Nodes() []string    { return c.nodes }

func (c *kindCluster) Address(ctx context.Context, port int) (string, error) {
	return Run(ctx, "docker", "port", c.nodes[0], strconv.Itoa(port)+"/tcp")
}

func (c *kindCluster) Load(ctx context.Context, node, archive string) error {
	_, err := Run(ctx, "kind", "load", "image-archive", archive, "--name", c.name, "--nodes", node)
	return err
}

func (c *kindCluster) On(ctx context.Context, node string, command ...string) (string, error) {
	return Run(ctx, "docker", append([]string{"exec", node}, command...)...)
}

func (c *kindCluster) StopNode(ctx context.Context, node string) error {
	_, err := Run(ctx, "docker", "kill", node)
	return err
}

func (c *kindCluster) StartNode(ctx context.Context, node string) error {
	_, err := Run(ctx, "docker", "start", node)
	return err
}
