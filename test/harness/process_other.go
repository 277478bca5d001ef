//go:build !linux

package harness

import "syscall"

// dieWithParent has no parent-death signal to use here. The child stays in the
// parent's process group, where Ctrl-C reaches it.
func dieWithParent() *syscall.SysProcAttr { return nil }
