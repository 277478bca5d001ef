package harness

import "syscall"

// dieWithParent also gives the child its own process group, so that Ctrl-C
// reaches only the parent, which then cleans up in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
