package consul

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressesBecomeURLs(t *testing.T) {
	options := Options{HTTPS: true, Servers: []string{"a.test", " a.test:443", "fd00::1", "[fd00::1]", "[fd00::1]:1", "http://a.test:80/"}}
	urls, err := options.URLs()
	require.NoError(t, err)
	assert.Equal(t, []string{
		"https://a.test:8501", "https://a.test:443", "https://[fd00::1]:8501", "https://[fd00::1]:8501", "https://[fd00::1]:1", "http://a.test:80",
	}, urls)

	for _, bad := range []string{"", "a.test:", "a.test:0", "a b", "a.test/v1", "$(HOST)", "ftp://a.test", "https://user:hunter2@a.test"} {
		_, err := (&Options{Servers: []string{bad}}).URLs()
		require.Error(t, err, bad)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"a.test:1", "[::1]", "fe80::1%eth0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		once, err := WithPort(address, 1)
		if err != nil {
			return
		}
		twice, err := WithPort(once, 2)
		require.NoError(t, err)
		require.Equal(t, once, twice)
		require.NotContains(t, once, "$", "it goes into a container's arguments")
	})
}

func TestCAIsCleanedOrRefused(t *testing.T) {
	data, err := os.ReadFile("../../test/testdata/ca.pem")
	require.NoError(t, err)
	ca := string(data)

	got, err := ParseCA("subject=test\r\n  " + strings.ReplaceAll(ca+ca, "\n", " \r\n  "))
	require.NoError(t, err)
	assert.Equal(t, ca+ca, got)

	for text, says := range map[string]string{
		"":                                      "no PEM certificate",
		ca + ca[:100]:                           "cut short",
		ca + "-----BEGIN EC PRIVATE KEY-----\n": "private key",
		"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n": "damaged",
	} {
		_, err := ParseCA(text)
		require.ErrorContains(t, err, says)
	}
}

func TestEnvironmentOverridesOptions(t *testing.T) {
	t.Setenv("CONSUL_HTTP_ADDR", "https://b.test:1")
	t.Setenv("CONSUL_CACERT", "ca.pem")
	t.Setenv("CONSUL_HTTP_TOKEN", " token\r\n")
	options := Options{Servers: []string{"a.test"}, CAPEM: "from the values", ServerName: "kept"}
	require.NoError(t, options.ApplyEnvironment())
	assert.Equal(t, Options{Servers: []string{"https://b.test:1"}, CAFile: "ca.pem", Token: "token", ServerName: "kept"}, options)

	t.Setenv("CONSUL_HTTP_SSL", "maybe")
	require.ErrorContains(t, options.ApplyEnvironment(), "CONSUL_HTTP_SSL")
}

// The integration suite gets these replies from real servers.
func TestRepliesAreToldApartByTheirBody(t *testing.T) {
	const review = `Post "https://api.test/apis/authentication.k8s.io/v1/tokenreviews": `
	for _, c := range []struct {
		code  int
		body  string
		class Class
		heals bool
	}{
		{500, "No cluster leader", NoLeader, true},
		{403, "rpc error making call: Permission denied", NoBindingRule, true},
		{403, "Permission denied: token lacks permission 'key:read'", PermissionDenied, false},
		{403, `ACL not found: auth method "m" not found`, NoMethod, true},
		{403, "ACL not found", TokenNotFound, false},
		{500, review + "x509: certificate signed by unknown authority", HostUntrusted, false},
		{500, review + "connect: connection refused", HostUnreachable, true},
		{500, "Unauthorized", ReviewerRejected, false},
		{500, "lookup failed: [invalid bearer token, token audiences are invalid]", BearerRejected, false},
		{429, "too many connections", Throttled, true},
		{502, "Bad Gateway", Unknown, true},
	} {
		problem := Diagnose(fmt.Errorf("wrapped: %w", api.StatusError{Code: c.code, Body: c.body}))
		assert.Equal(t, c.class, problem.Class, c.body)
		assert.Equal(t, c.heals, problem.Heals, c.body)
	}
}

func TestConnectPassesOverServersThatHangOrHaveNoLeader(t *testing.T) {
	serve := func(handler http.HandlerFunc) string {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	answering := func(leader string) string {
		return serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintf(w, "%q", leader) })
	}
	hangs := serve(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	notConsul, leaderless := serve(http.NotFound), answering("")

	servers, err := NewServers(Options{Servers: []string{hangs, notConsul, leaderless, answering("leader")}, Timeout: 2 * time.Second})
	require.NoError(t, err)
	client, err := servers.Connect(t.Context())
	require.NoError(t, err)
	leader, err := client.Status().Leader()
	require.NoError(t, err)
	assert.Equal(t, "leader", leader)

	servers, err = NewServers(Options{Servers: []string{notConsul, leaderless}})
	require.NoError(t, err)
	_, err = servers.Connect(t.Context())
	require.ErrorContains(t, err, notConsul)
	require.ErrorContains(t, err, leaderless)
	assert.True(t, Diagnose(err).Heals, "one of them may")
}
