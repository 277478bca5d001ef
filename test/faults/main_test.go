//go:build faults && linux

package faults

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/legate-k8s/legate/test/harness"
)

// outerNamespace holds the first process's network namespace, and marks the second.
const outerNamespace = "LEGATE_FAULTS_OUTER_NETNS"

// TestMain runs the suite again in a network namespace of its own, so that its
// firewall rules cannot touch the machine's.
func TestMain(m *testing.M) {
	inner := os.Getenv(outerNamespace) != ""
	prepare := rerunIsolated
	if inner {
		prepare = raiseLoopback
	}
	if err := prepare(); err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
	if inner {
		os.Exit(m.Run())
	}
}

func rerunIsolated() error {
	for _, name := range []string{"legate", "client-acl-init", "server-acl-init"} {
		if _, err := harness.Binary(name); err != nil {
			return err
		}
	}
	outer, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), "/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), outerNamespace+"="+outer, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("making a network namespace: %w. Run as root, or allow unprivileged user namespaces", err)
	}
	return cmd.Wait()
}

func raiseLoopback() error {
	own, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	// Only a namespace that was just made has nothing up.
	for _, link := range interfaces {
		if link.Flags&net.FlagUp != 0 || own == os.Getenv(outerNamespace) {
			return errors.New("this is not a new network namespace: unset " + outerNamespace)
		}
	}
	if out, err := exec.CommandContext(context.Background(), "ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return fmt.Errorf("ip link set lo up: %w: %s", err, out)
	}
	return nil
}
