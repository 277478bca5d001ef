package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Loopback is the address that every server here listens on.
const Loopback = "127.0.0.1"

// The range lies below the ephemeral ports of Linux and macOS, so the kernel
// never gives a reserved port to an outgoing connection.
const firstPort, lastPort = 24000, 29999

// FreePort reserves a port, for TCP and UDP, until this process ends. Other
// processes that use the harness skip it even while nothing listens there,
// which lets a server restart on its port.
func FreePort() (int, error) {
	dir := filepath.Join(os.TempDir(), fmt.Sprintf("legate-ports-%d", os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	for range 1000 {
		port := firstPort + rand.IntN(lastPort-firstPort+1)
		// A bare descriptor, because an os.File would be closed when collected.
		lock, err := syscall.Open(filepath.Join(dir, strconv.Itoa(port)), syscall.O_CREAT|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
		if err != nil {
			return 0, fmt.Errorf("reserving a port in %s: %w", dir, err)
		}
		if syscall.Flock(lock, syscall.LOCK_EX|syscall.LOCK_NB) == nil && unused(port) {
			return port, nil
		}
		_ = syscall.Close(lock)
	}
	return 0, errors.New("no free port on loopback")
}

// unused binds without listening. A child that is being forked holds a copy of
// every socket for a moment, and a listening one would keep the port busy.
func unused(port int) bool {
	for _, kind := range []int{syscall.SOCK_STREAM, syscall.SOCK_DGRAM} {
		syscall.ForkLock.RLock()
		socket, err := syscall.Socket(syscall.AF_INET, kind, 0)
		if err == nil {
			err = syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}})
			_ = syscall.Close(socket)
		}
		syscall.ForkLock.RUnlock()
		if err != nil {
			return false
		}
	}
	return true
}

func reserve(ports ...*int) error {
	for _, port := range ports {
		var err error
		if *port, err = FreePort(); err != nil {
			return err
		}
	}
	return nil
}

// Addr returns the loopback address with this port.
func Addr(port int) string { return net.JoinHostPort(Loopback, strconv.Itoa(port)) }
