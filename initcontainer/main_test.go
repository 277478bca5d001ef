package initcontainer

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
)

// faultyConsul plays replies that real servers give only in a race. The
// integration suite covers the rest against the real ones.
type faultyConsul struct {
	mu sync.Mutex
	// script holds each path's replies as "status body". The last one repeats.
	script map[string][]string
	calls  map[string]int
}

func (f *faultyConsul) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	replies := f.script[r.URL.Path]
	var code int
	status, body, _ := strings.Cut(replies[min(f.calls[r.URL.Path], len(replies)-1)], " ")
	_, _ = fmt.Sscan(status, &code)
	f.calls[r.URL.Path]++
	w.Header().Set("X-Consul-LastContact", "0")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, body)
}

const (
	loginPath  = "/v1/acl/login"
	logoutPath = "/v1/acl/logout"
	selfPath   = "/v1/acl/token/self"
	keyPath    = "/v1/kv/legate/east/gossip-key"

	wholeGrant = `200 {"SecretID": "whole-secret", "Roles": [{"Name": "east_ns_shop"}]}`
	partGrant  = `200 {"SecretID": "part-secret"}`
	gossipKey  = "c2l4dGVlbiBieXRlIGtleQ=="
	keyReply   = `200 [{"Value": "YzJsNGRHVmxiaUJpZVhSbElHdGxlUT09"}]`
)

type outcome struct {
	code     int
	log, dir string
	calls    map[string]int
}

func (o outcome) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(o.dir, name))
	return string(data)
}

func runAgainst(t *testing.T, faults map[string][]string, args ...string) outcome {
	t.Helper()
	fake := &faultyConsul{calls: map[string]int{}, script: map[string][]string{
		"/v1/status/leader": {`200 "leader"`}, "/v1/catalog/datacenters": {`200 ["near", "far"]`},
		loginPath: {wholeGrant}, logoutPath: {"200 true"}, selfPath: {"200 {}"}, keyPath: {keyReply},
	}}
	maps.Copy(fake.script, faults)
	server := httptest.NewServer(fake)
	defer server.Close()

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "bearer"), []byte("bearer-secret\r\n"), 0o600))
	t.Setenv("CONSUL_HTTP_PORT", "tcp://127.0.0.1:80")
	t.Setenv(contract.EnvPodNamespace, "shop")
	t.Setenv(contract.EnvPodName, "web-0")
	t.Setenv(contract.EnvHostIP, "127.0.0.9")
	var log bytes.Buffer
	code := Main(t.Context(), append([]string{
		"-server-address=" + server.URL, "-cluster=east", "-acl-auth-method=m", "-gossip-key-from-kv", "-log-level=debug",
		"-bearer-token-file=" + dir + "/bearer", "-token-sink-file=" + dir + "/token", "-acl-dir=" + dir, "-termination-log=" + dir + "/message",
	}, args...), io.Discard, &log)
	assert.NotRegexp(t, "(whole|part|bearer)-secret", log.String())
	assert.NotContains(t, log.String(), gossipKey)
	return outcome{code, log.String(), dir, fake.calls}
}

func TestAgentsConfigIsWritten(t *testing.T) {
	got := runAgainst(t, nil, "-retry-join=a.test", "-advertise=127.0.0.9", "-gossip-port=8311", "-use-https", "-auto-encrypt",
		"-ca-file=../test/testdata/ca.pem", `-agent-config={"node_meta": {"host": "HOST_IP", "pod": "HOSTNAME", "MY_HOST_IP": ""}}`)
	require.Zero(t, got.code, got.log)
	name := contract.Cluster("east").NodePrefix("shop") + "web-0"
	assert.JSONEq(t, fmt.Sprintf(`{
		"datacenter": "near", "node_name": %q, "node_id": %q, "advertise_addr": "127.0.0.9", "ports": {"serf_lan": 8311},
		"retry_join": ["a.test:8301"], "retry_interval": "3s", "encrypt": %q,
		"ca_file": %q, "verify_outgoing": true, "verify_server_hostname": true, "auto_encrypt": {"tls": true, "ip_san": ["127.0.0.9"]},
		"acl": {"enabled": true, "default_policy": "deny", "down_policy": "extend-cache", "tokens": {"agent": "whole-secret"}}
	}`, name, contract.Cluster("east").NodeID(name), gossipKey, got.dir+"/ca.pem"), got.read("acl-config.json"))
	assert.JSONEq(t, `{"node_meta": {"host": "127.0.0.9", "pod": "web-0", "MY_HOST_IP": ""}}`, got.read("extra-config-00.json"))
	assert.Contains(t, got.read("ca.pem"), "BEGIN CERTIFICATE")
}

func TestDNSTokenIsAwaitedAndPutUnderItsKey(t *testing.T) {
	for _, key := range []string{"dns", "default"} {
		got := runAgainst(t, map[string][]string{
			"/v1/kv/legate/east/dns-token": {"403 Permission denied: lacks key:read", "404 ", `200 [{"Value": "cmVhZHM="}]`},
		}, "-dns-token-key="+key)
		assert.Contains(t, got.read("acl-config.json"), fmt.Sprintf(`%q: "reads"`, key))
	}
}

func TestKeyringIsNoMoreOpenThanItsDirectory(t *testing.T) {
	for dirMode, want := range map[os.FileMode]os.FileMode{0o777: 0o666, 0o755: 0o600} {
		dir := t.TempDir()
		require.NoError(t, os.Chmod(dir, dirMode))
		runAgainst(t, nil, "-data-dir="+dir)
		info, err := os.Stat(filepath.Join(dir, "serf", "local.keyring"))
		require.NoError(t, err)
		assert.Equal(t, want, info.Mode())
	}
}

func TestLaterStepsAreRetriedWithoutASecondLogin(t *testing.T) {
	got := runAgainst(t, map[string][]string{
		selfPath: {"403 ACL not found", "403 ACL not found", "500 No cluster leader", "200 {}"},
		keyPath:  {"404 ", keyReply},
	})
	require.Zero(t, got.code, got.log)
	assert.Equal(t, 1, got.calls[loginPath])
	assert.Equal(t, "whole-secret", got.read("token"))
}

func TestLoginBetweenTwoBindingRulesIsRepeated(t *testing.T) {
	got := runAgainst(t, map[string][]string{loginPath: {"403 Permission denied", partGrant, wholeGrant}})
	require.Zero(t, got.code, got.log)
	assert.Equal(t, "whole-secret", got.read("token"))
	assert.Equal(t, 1, got.calls[logoutPath])
}

func TestHandMadeRulesAreAcceptedInTheEnd(t *testing.T) {
	got := runAgainst(t, map[string][]string{loginPath: {partGrant}})
	require.Zero(t, got.code, got.log)
	assert.Equal(t, "part-secret", got.read("token"))
	assert.Equal(t, got.calls[loginPath]-1, got.calls[logoutPath])
}

func TestFailureAfterTheLoginLeavesNoTokenAndNoFile(t *testing.T) {
	for says, got := range map[string]outcome{
		"may not read the gossip key": runAgainst(t, map[string][]string{keyPath: {"403 Permission denied: lacks key:read"}}),
		"Mount a writable volume":     runAgainst(t, nil, "-token-sink-file=/dev/null/token"),
	} {
		assert.Equal(t, exitFailed, got.code)
		assert.Contains(t, got.read("message"), says)
		assert.Equal(t, 1, got.calls[logoutPath])
		left, err := os.ReadDir(got.dir)
		require.NoError(t, err)
		assert.Len(t, left, 2, "only the bearer token and the message")
	}
}

func TestBadSettingsStopBeforeAnyRequest(t *testing.T) {
	for arg, says := range map[string]string{
		"-use-http":                  "-help lists the flags",
		"true":                       "is not a flag",
		"-advertise=$(HOST_IP)":      "-advertise",
		"-agent-config=[]":           "JSON object",
		"-ca-file=main_test.go":      "main_test.go",
		"-gossip-key-file=main.go":   "main.go is not a gossip key",
		"-retry-join=provider=aws x": "-retry-join",
		"-log-level=loud":            "-log-level",
	} {
		got := runAgainst(t, nil, arg)
		assert.NotZero(t, got.code, arg)
		assert.Contains(t, got.read("message"), says)
		assert.Empty(t, got.calls, arg)
	}
}
