package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
	corev1 "k8s.io/api/core/v1"

	"github.com/legate-k8s/legate/internal/contract"
)

// There are two images. One holds /client-acl-init. Every other is taken for
// Consul's official one: this machine's programs, and consul.

// consulEntrypoint is what the official image makes of a container's arguments.
func consulEntrypoint(args []string) []string {
	switch {
	case len(args) == 0:
		return consulEntrypoint([]string{"agent", "-dev", "-client", "0.0.0.0"})
	case args[0] == "agent":
		return append([]string{"consul", "agent", "-data-dir=/consul/data", "-config-dir=/consul/config"}, args[1:]...)
	case args[0] == "consul" || strings.Contains(args[0], "/") || args[0] == "sh":
		return args
	}
	return append([]string{"consul"}, args...)
}

// resolve finds the program in the container's image.
func (p *Pod) resolve(container *corev1.Container, program string, command Command) (_ Command, err error) {
	if program == "/"+contract.InitContainer {
		log := p.hostPath(container, container.TerminationMessagePath)
		if err := errors.Join(os.MkdirAll(filepath.Dir(log), 0o700), os.WriteFile(log, nil, 0o600)); err != nil {
			return Command{}, err
		}
		command.Args = append([]string{"-termination-log=" + log}, command.Args...)
		command.Path, err = Binary(contract.InitContainer)
		return command, err
	}

	for _, dir := range []string{"/consul/data", "/consul/config"} {
		if err := os.MkdirAll(p.hostPath(container, dir), 0o700); err != nil {
			return Command{}, err
		}
	}
	script, err := p.consulScript()
	if err != nil {
		return Command{}, err
	}
	localAgent := strings.NewReplacer(Addr(contract.HTTPPort), Addr(p.httpPort), fmt.Sprint("localhost:", contract.HTTPPort), Addr(p.httpPort))
	env := []string{"PATH=" + filepath.Dir(script) + ":" + os.Getenv("PATH"), "CONSUL_HTTP_ADDR=" + Addr(p.httpPort)}
	for _, variable := range command.Env {
		env = append(env, localAgent.Replace(variable))
	}
	command.Env = env
	if filepath.Base(program) == "consul" {
		command.Path, command.Args = "/bin/sh", append([]string{script}, command.Args...)
		return command, nil
	}
	command.Path, err = exec.LookPath(program)
	return command, err
}

// consulScript writes the pod's consul command. In place of a network namespace,
// it keeps an agent off the listeners that it would share with this machine.
// The gossip port and the advertised address stay as the pod has them.
func (p *Pod) consulScript() (string, error) {
	path := filepath.Join(p.dir, "bin", "consul")
	if p.httpPort != 0 {
		return path, nil
	}
	consul, err := Program("consul")
	if err != nil {
		return "", err
	}
	port, err := FreePort()
	if err != nil {
		return "", err
	}
	serverPort := p.node.serverPort
	if serverPort == 0 {
		// Never 8300, which may be a Consul of this machine's.
		if serverPort, err = FreePort(); err != nil {
			return "", err
		}
	}
	hcl := fmt.Sprintf(`disable_update_check = true, addresses { http = %q }, ports { http = %d, server = %d, https = -1, dns = -1, grpc = -1, grpc_tls = -1 }`,
		Loopback, port, serverPort)
	script := fmt.Sprintf("#!/bin/sh\n[ \"$1\" = agent ] && set -- \"$@\" -bind=%s -hcl='%s'\nexec '%s' \"$@\"\n",
		p.gossipIP(), hcl, strings.ReplaceAll(consul, "'", `'\''`))
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(script), 0o700)); err != nil {
		return "", err
	}
	p.httpPort = port
	return path, nil
}

// gossipIP is where others can reach the agent: at the node if a port is mapped
// there by TCP and UDP. As with a real kubelet, an init container's ports are not.
func (p *Pod) gossipIP() string {
	var mapped []corev1.ContainerPort
	for _, container := range p.Spec.Containers {
		mapped = append(mapped, container.Ports...)
	}
	for _, udp := range mapped {
		if udp.Protocol == corev1.ProtocolUDP && udp.HostPort == udp.ContainerPort &&
			slices.ContainsFunc(mapped, func(tcp corev1.ContainerPort) bool {
				return tcp.Protocol == corev1.ProtocolTCP && tcp.HostPort == udp.HostPort && tcp.ContainerPort == udp.HostPort
			}) {
			return p.node.IP
		}
	}
	return p.IP
}

// AgentClient returns a client of the agent that the pod has started.
func (p *Pod) AgentClient(token string) (*api.Client, error) {
	if p.httpPort == 0 {
		return nil, fmt.Errorf("pod %s has started no agent", p.Name)
	}
	return newClient(Addr(p.httpPort), nil, token)
}
