package initcontainer

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
)

// runForServer returns the config that was written, or else the last message.
func runForServer(t *testing.T, annotation string, log func(file string) io.Writer, flags ...string) (config, message string) {
	t.Setenv(contract.EnvPodUID, "ours")
	t.Setenv(contract.EnvPodIP, "127.0.0.5")
	dir := t.TempDir()
	file, last := filepath.Join(dir, "address"), filepath.Join(dir, "last")
	require.NoError(t, os.WriteFile(file, []byte(annotation), 0o600))
	code := Main(t.Context(), append([]string{"-advertise-file=" + file, "-acl-dir=" + dir, "-termination-log=" + last}, flags...), io.Discard, log(file))
	written, _ := os.ReadFile(filepath.Join(dir, contract.ConfigFileName))
	said, _ := os.ReadFile(last)
	require.Equal(t, code == 0, len(written) > 0, "exit code %d: %s", code, said)
	return string(written), string(said)
}

func noLog(string) io.Writer { return io.Discard }

func TestAServerAdvertisesInTheExposedPoolsAlone(t *testing.T) {
	const ours = `{"version": 1, "podUID": "ours", "ip": "192.0.2.1", "serverPort": 30030, `
	for annotation, want := range map[string]string{
		ours + `"serfLANPort": 30031, "join": ["127.0.0.6:30034"]}`: `{"advertise_addr": "192.0.2.1", "advertise_addr_wan": "127.0.0.5",
			"ports": {"server": 30030, "serf_lan": 30031}, "retry_join": ["127.0.0.6:30034"]}`,
		ours + `"serfWANPort": 30032}`: `{"advertise_addr_wan": "192.0.2.1", "ports": {"server": 30030, "serf_wan": 30032}}`,
		ours + `"serfLANPort": 1, "serfWANPort": 2, "later": true}`: `{"advertise_addr": "192.0.2.1", "advertise_addr_wan": "192.0.2.1",
			"ports": {"server": 30030, "serf_lan": 1, "serf_wan": 2}}`,
	} {
		got, _ := runForServer(t, annotation, noLog)
		assert.JSONEq(t, want, got)
	}
}

type writerFunc func([]byte)

func (f writerFunc) Write(line []byte) (int, error) {
	f(line)
	return len(line), nil
}

func TestAServerWaitsPastAnotherPodsAddress(t *testing.T) {
	got, _ := runForServer(t, `{"version": 1, "podUID": "theirs", "ip": "192.0.2.9", "serverPort": 8300, "serfLANPort": 8301}`, func(file string) io.Writer {
		return writerFunc(func(line []byte) {
			if bytes.Contains(line, []byte("waiting for")) {
				timer := time.AfterFunc(2*advertisePollInterval, func() {
					assert.NoError(t, renameio.WriteFile(file, []byte(`{"version": 1, "podUID": "ours", "ip": "192.0.2.1", "serverPort": 8300, "serfLANPort": 8301}`), 0o600))
				})
				t.Cleanup(func() { timer.Stop() })
			}
		})
	})
	assert.Contains(t, got, `"advertise_addr": "192.0.2.1"`)
}

func TestWithoutAUsableAddressNothingIsWritten(t *testing.T) {
	for _, c := range []struct{ annotation, flag, want string }{
		{``, "-timeout=1ms", "gave up after 1ms: the pod has no address"},
		{`not JSON`, "-timeout=1ms", "gave up after 1ms"},
		{`{"version": 2, "podUID": "ours"}`, "-timeout=1h", "has version 2"},
		{`{"version": 1, "podUID": "ours", "ip": "{{ GetPrivateIP }}", "serverPort": 8300}`, "-timeout=1h", "lacks an IP address"},
		{``, "-advertise-file=" + filepath.Join(t.TempDir(), "absent"), "Mount the annotation"},
		{``, "-advertise=127.0.0.1", "goes with neither"},
	} {
		_, message := runForServer(t, c.annotation, noLog, c.flag)
		assert.Contains(t, message, c.want)
	}
}
