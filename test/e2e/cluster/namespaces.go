package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/legate-k8s/legate/test/harness"
)

// namespaces runs nodes through node.sh.
type namespaces struct {
	state, script, sandboxArchive string
	// These stay open until the process ends, however it ends.
	lock, lifeline io.Closer
}

type namespaceCluster struct {
	*namespaces
	nodes      []string
	kubeconfig string
}

func newNamespaces(ctx context.Context, state string, keep bool) (*namespaces, error) {
	if err := checkMachine(); err != nil {
		return nil, err
	}
	root, err := harness.Root()
	if err != nil {
		return nil, err
	}
	lock, err := os.Create(filepath.Join(state, "lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, fmt.Errorf("another run is using the clusters in %s: wait for it, or set LEGATE_E2E_STATE: %w", state, err)
	}
	p := &namespaces{
		state: state, lock: lock,
		script:         filepath.Join(root, "test", "e2e", "cluster", "node.sh"),
		sandboxArchive: filepath.Join(state, "sandbox.tar"),
	}
	if !keep {
		if p.lifeline, err = p.guard(ctx, lock); err != nil {
			return nil, err
		}
	}
	return p, writeSandboxImage(ctx, p.sandboxArchive)
}

func checkMachine() error {
	var missing []string
	for program := range strings.FieldsSeq(`busybox conntrack consul containerd coredns ctr etcd ip iptables kube-apiserver
		kube-controller-manager kube-proxy kube-scheduler kubeadm kubectl kubelet pgrep runc sysctl /usr/lib/cni/portmap`) {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	const instead = "Or start a Docker engine, and kind is used. See docs/testing.md"
	if len(missing) > 0 {
		return fmt.Errorf("clusters in Linux namespaces need programs that are not on PATH: %s.\n%s", strings.Join(missing, ", "), instead)
	}
	if os.Geteuid() != 0 {
		return errors.New("clusters in Linux namespaces need root.\n" + instead)
	}
	return nil
}

// guard starts a process that removes the nodes once this one is gone, even
// by SIGKILL. It holds the lock until it is done.
func (p *namespaces) guard(ctx context.Context, lock *os.File) (io.Closer, error) {
	guard := p.command(context.WithoutCancel(ctx), "guard")
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	guard.ExtraFiles = []*os.File{lock}
	lifeline, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	return lifeline, guard.Start()
}

func (p *namespaces) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, p.script, args...)
	cmd.Env = append(os.Environ(), "LEGATE_E2E_STATE="+p.state)
	return cmd
}

func (p *namespaces) RemoveAll(ctx context.Context) error {
	_, err := output(p.command(ctx, "clean"))
	return err
}

func (p *namespaces) Start(ctx context.Context, spec Spec) (Cluster, error) {
	c := &namespaceCluster{namespaces: p, kubeconfig: filepath.Join(p.state, spec.Name+".kubeconfig")}
	for _, n := range spec.Nodes {
		node := "node" + strconv.Itoa(n)
		c.nodes = append(c.nodes, node)
		if err := c.StartNode(ctx, node); err != nil {
			return nil, err
		}
	}
	return c, c.writeKubeconfig(ctx)
}

func (c *namespaceCluster) writeKubeconfig(ctx context.Context) error {
	config, err := clientcmd.LoadFromFile(filepath.Join(c.state, "nodes", number(c.nodes[0]), "kubernetes", "super-admin.conf"))
	if err != nil {
		return err
	}
	address, err := c.Address(ctx, 6443)
	if err != nil {
		return err
	}
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName = "https://"+address, "kubernetes"
	}
	return clientcmd.WriteToFile(*config, c.kubeconfig)
}

func (c *namespaceCluster) Kubeconfig() string { return c.kubeconfig }
func (c *namespaceCluster) Nodes() []string    { return c.nodes }

// Address relays each connection, since the machine has no route to the nodes.
func (c *namespaceCluster) Address(ctx context.Context, port int) (string, error) {
	ctx = context.WithoutCancel(ctx)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go c.relay(ctx, conn, port)
		}
	}()
	return listener.Addr().String(), nil
}

// relay reports no error: the caller sees its connection close.
func (c *namespaceCluster) relay(ctx context.Context, conn net.Conn, port int) {
	defer conn.Close()
	cmd := c.command(ctx, "connect", number(c.nodes[0]), strconv.Itoa(port))
	cmd.Stdout = conn
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(stdin, conn)
		_ = stdin.Close()
	}()
	_ = cmd.Run()
}

func (c *namespaceCluster) Load(ctx context.Context, node, archive string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()
	cmd := c.command(ctx, "on", number(node), "ctr", "-n", "k8s.io", "images", "import", "-")
	cmd.Stdin = file
	_, err = output(cmd)
	return err
}

func (c *namespaceCluster) On(ctx context.Context, node string, command ...string) (string, error) {
	return output(c.command(ctx, append([]string{"on", number(node)}, command...)...))
}

func (c *namespaceCluster) StopNode(ctx context.Context, node string) error {
	_, err := output(c.command(ctx, "stop", number(node)))
	return err
}

func (c *namespaceCluster) StartNode(ctx context.Context, node string) error {
	if _, err := output(c.command(ctx, "start", number(node), number(c.nodes[0]))); err != nil {
		return err
	}
	return c.Load(ctx, node, c.sandboxArchive)
}

func number(node string) string { return strings.TrimPrefix(node, "node") }
