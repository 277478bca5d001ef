//go:build faults && linux

package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sort"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

// proxies is a toxiproxy with one port in front of each Consul server's API.
type proxies struct {
	url    string
	ports  []int
	consul *harness.Consul
}

func newProxies(t *testing.T, consul *harness.Consul) *proxies {
	t.Helper()
	port := harness.Must(harness.FreePort())(t)
	command := harness.Command{
		Path: harness.Must(harness.Program("toxiproxy"))(t),
		Args: []string{"-host", harness.Loopback, "-port", strconv.Itoa(port)},
		Env:  []string{"LOG_LEVEL=error"},
	}
	process := harness.Must(command.Start())(t)
	t.Cleanup(process.Kill)

	p := &proxies{url: "http://" + harness.Addr(port), consul: consul}
	require.NoError(t, process.Await(t.Context(), "toxiproxy", func(ctx context.Context) error {
		_, err := harness.Get(ctx, http.DefaultClient, p.url+"/version")
		return err
	}))
	for _, server := range consul.Servers {
		port := harness.Must(harness.FreePort())(t)
		p.ports = append(p.ports, port)
		p.call(t, http.MethodPost, "/proxies", fmt.Sprintf(`{"name": "%d", "listen": %q, "upstream": %q}`, port, harness.Addr(port), server.Addr()))
	}
	return p
}

// values is the overlay that sends legate through the proxies.
func (p *proxies) values() string {
	var hosts []string
	for _, port := range p.ports {
		hosts = append(hosts, strconv.Quote(harness.Addr(port)))
	}
	return "externalServers: {hosts: [" + strings.Join(hosts, ", ") + "]}"
}

// cutAfter closes each connection once the server has sent this many bytes.
func (p *proxies) cutAfter(t *testing.T, bytes int) (undo func()) {
	t.Helper()
	for _, port := range p.ports {
		p.call(t, http.MethodPost, fmt.Sprintf("/proxies/%d/toxics", port),
			fmt.Sprintf(`{"name": "cut", "type": "limit_data", "stream": "downstream", "attributes": {"bytes": %d}}`, bytes))
	}
	return func() {
		for _, port := range p.ports {
			p.call(t, http.MethodDelete, fmt.Sprintf("/proxies/%d/toxics/cut", port), "")
		}
	}
}

// bytesBeforeLogin finds how much a server sends for the handshake and the
// leader check, which is all that client-acl-init needs before its login.
func (p *proxies) bytesBeforeLogin(t *testing.T) int {
	t.Helper()
	return sort.Search(1<<14, func(bytes int) bool {
		defer p.cutAfter(t, bytes)()
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: p.consul.CA.TLSConfig(), ForceAttemptHTTP2: true}}
		defer client.CloseIdleConnections()
		_, err := harness.Get(t.Context(), client, "https://"+harness.Addr(p.ports[0])+"/v1/status/leader")
		return err == nil
	})
}

func (p *proxies) call(t *testing.T, method, path, body string) {
	t.Helper()
	request := harness.Must(http.NewRequestWithContext(t.Context(), method, p.url+path, strings.NewReader(body)))(t)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Less(t, response.StatusCode, 300, "%s %s: %s", method, path, harness.Must(io.ReadAll(response.Body))(t))
}

// dropPackets silently drops all traffic to and from these TCP ports.
func dropPackets(t *testing.T, ports []int) (undo func()) {
	t.Helper()
	nft := func(script string) {
		command := harness.Command{Path: harness.Must(harness.Program("nft"))(t), Args: []string{"-f", "-"}, Stdin: script}
		require.NoError(t, harness.Must(command.Run(t.Context()))(t).Err())
	}
	var rules strings.Builder
	for _, port := range ports {
		fmt.Fprintf(&rules, "tcp dport %[1]d drop\ntcp sport %[1]d drop\n", port)
	}
	nft("table ip faults {\nchain input {\ntype filter hook input priority 0\n" + rules.String() + "}\n}\n")
	return func() { nft("delete table ip faults\n") }
}
