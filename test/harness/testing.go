package harness

import "testing"

// Must returns a function that yields value, or fails the test on err:
//
//	path := harness.Must(consul.Values("shop"))(t)
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// NewKube starts a control plane that lasts as long as the test.
func NewKube(tb testing.TB, flags ...string) *Kube {
	tb.Helper()
	kube := Must(StartKube(tb.Context(), flags...))(tb)
	tb.Cleanup(kube.Close)
	return kube
}

// NewConsul starts a datacenter that lasts as long as the test.
func NewConsul(tb testing.TB, options ConsulOptions) *Consul {
	tb.Helper()
	consul := Must(StartConsul(tb.Context(), options))(tb)
	tb.Cleanup(consul.Close)
	return consul
}

// Run runs one of legate's binaries to its end, whatever its exit code.
func Run(tb testing.TB, binary string, args ...string) Result {
	tb.Helper()
	return Must(Must(Legate(binary, args...))(tb).Run(tb.Context()))(tb)
}

// Start runs one of legate's binaries until the test ends, and shows its output if that fails.
func Start(tb testing.TB, binary string, args ...string) *Process {
	tb.Helper()
	process := Must(Must(Legate(binary, args...))(tb).Start())(tb)
	tb.Cleanup(func() {
		process.Kill()
		if tb.Failed() {
			tb.Logf("%s printed:\n%s", binary, tail(process.Output()))
		}
	})
	return process
}

// NewInstall starts a webhook that lasts as long as the test, with the values
// that Consul.Values writes.
func NewInstall(tb testing.TB, kube *Kube, consul *Consul, name string, overlays ...string) *Install {
	tb.Helper()
	install := Must(StartInstall(tb.Context(), kube, consul, name, Must(consul.Values(name, overlays...))(tb)))(tb)
	tb.Cleanup(install.Close)
	return install
}
