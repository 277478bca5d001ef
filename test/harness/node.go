package harness

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// Node stands in for a kubelet. It runs a stored pod's containers as plain
// processes, with the command, arguments, variables and volumes of its spec.
//
// With no container runtime and no root, four things differ:
//   - A volume is a temporary directory, and mount paths in the command,
//     arguments and variables are rewritten to it.
//   - An image is a program on this machine; see image.go.
//   - A pod's address is on loopback, and its agent's API is on a free port.
//   - Security contexts and resource limits are not applied.
type Node struct {
	Name string
	IP   string
	kube *Kube
	// serverPort is where agents ask for their auto_encrypt certificate. They
	// have not joined by then, and would assume 8300.
	serverPort int
}

// NewNode returns a node of this cluster.
func (k *Kube) NewNode(name string) *Node { return &Node{Name: name, IP: loopbackIP(), kube: k} }

// Joining names the Consul that the node's agents join. Those with auto_encrypt need it.
func (n *Node) Joining(consul *Consul) *Node {
	n.serverPort = consul.Servers[0].rpcPort
	return n
}

// loopbackIP returns an address of its own on Linux, where all of 127/8 is local.
func loopbackIP() string {
	if runtime.GOOS != "linux" {
		return Loopback
	}
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(90), rand.IntN(256), 1+rand.IntN(254))
}

// Pod is a stored pod on a Node. Its methods are for one goroutine at a time.
type Pod struct {
	*corev1.Pod
	IP string

	node      *Node
	dir       string
	httpPort  int
	processes []*Process
}

// Create sends a pod through the API server, bound to this node, and fills its volumes.
func (n *Node) Create(ctx context.Context, pod *corev1.Pod) (*Pod, error) {
	stored, err := n.kube.Client.CoreV1().Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return n.Adopt(ctx, stored)
}

// Adopt binds a stored pod to this node, as the scheduler does, and fills its volumes.
func (n *Node) Adopt(ctx context.Context, stored *corev1.Pod) (_ *Pod, err error) {
	p := &Pod{Pod: stored.DeepCopy(), IP: loopbackIP(), node: n, dir: n.kube.path(filepath.Join("pods", string(stored.UID)))}
	if p.Spec.HostNetwork {
		p.IP = n.IP
	}
	if p.Spec.NodeName == "" {
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: p.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: n.Name}}
		if err := n.kube.Client.CoreV1().Pods(p.Namespace).Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
			return nil, fmt.Errorf("binding pod %s: %w", p.Name, err)
		}
		p.Spec.NodeName = n.Name
	}
	for _, volume := range p.Spec.Volumes {
		if err := p.fill(ctx, volume); err != nil {
			return nil, fmt.Errorf("volume %s of pod %s: %w", volume.Name, p.Name, err)
		}
	}
	return p, nil
}

// Container returns the spec of an init container or a container, or nil.
func (p *Pod) Container(name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{p.Spec.InitContainers, p.Spec.Containers} {
		for i := range containers {
			if containers[i].Name == name {
				return &containers[i]
			}
		}
	}
	return nil
}

// Start starts one container.
func (p *Pod) Start(name string) (*Process, error) {
	command, err := p.Command(name)
	if err != nil {
		return nil, err
	}
	process, err := command.Start()
	if err == nil {
		p.processes = append(p.processes, process)
	}
	return process, err
}

// Run runs one container to its end, whatever its exit code.
func (p *Pod) Run(ctx context.Context, name string) (Result, error) {
	command, err := p.Command(name)
	if err != nil {
		return Result{}, err
	}
	return command.Run(ctx)
}

// Exec runs a command with a container's variables and mounts, as an exec probe does.
func (p *Pod) Exec(ctx context.Context, name string, argv ...string) (Result, error) {
	command, err := p.command(name, argv)
	if err != nil {
		return Result{}, err
	}
	return command.Run(ctx)
}

// Init runs client-acl-init. Its failure is an error.
func (p *Pod) Init(ctx context.Context) error {
	result, err := p.Run(ctx, contract.InitContainer)
	if err != nil {
		return err
	}
	if err := result.Err(); err != nil {
		return fmt.Errorf("%s of pod %s: %w", contract.InitContainer, p.Name, err)
	}
	return nil
}

// HostPath says where on this machine a container's path is. The container must exist.
func (p *Pod) HostPath(container, path string) string {
	return p.hostPath(p.Container(container), path)
}

// ReadFile reads a file as a container sees it.
func (p *Pod) ReadFile(container, path string) (string, error) {
	if p.Container(container) == nil {
		return "", fmt.Errorf("pod %s has no container %s", p.Name, container)
	}
	content, err := os.ReadFile(p.HostPath(container, path))
	return string(content), err
}

// Token returns the Consul token that client-acl-init wrote.
func (p *Pod) Token() (string, error) { return p.ReadFile(contract.InitContainer, contract.TokenFile) }

// TerminationMessage returns what the kubelet would show for client-acl-init's last run.
func (p *Pod) TerminationMessage() (string, error) {
	return p.ReadFile(contract.InitContainer, corev1.TerminationMessagePathDefault)
}

// Close kills the pod's containers. The pod stays in the API server.
func (p *Pod) Close() {
	for _, process := range p.processes {
		process.Kill()
	}
}
