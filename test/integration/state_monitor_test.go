package integration

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func (d *declarer) await(what string, holds func() bool) {
	d.Helper()
	require.NoError(d, harness.Await(d.Context(), what, func(context.Context) error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	}))
}

func (d *declarer) awaitStatus(service, status string) *api.HealthCheck {
	d.Helper()
	d.await(service+" to be "+status, func() bool {
		instances := d.instances(service)
		return len(instances) == 1 && instances[0].Checks.AggregatedStatus() == status
	})
	return d.instances(service)[0].Checks[0]
}

func TestStateMonitorFollowsAnEndpointAndWritesOnlyChanges(t *testing.T) {
	t.Parallel()
	var status, probes, esmProbes atomic.Int32
	status.Store(http.StatusOK)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/esm" {
			esmProbes.Add(1)
		} else if r.Method == http.MethodPost && r.Host == "shop.test" && r.Header.Get("X-Key") == "k" {
			probes.Add(1)
		}
		w.WriteHeader(int(status.Load()))
	}))
	defer web.Close()
	address := harness.Addr(harness.Must(harness.FreePort())(t))
	listen := func() net.Listener { return harness.Must(new(net.ListenConfig).Listen(t.Context(), "tcp", address))(t) }
	listener := listen()

	d := newDeclarer(t, sharedConsul(t))
	harness.Must(d.api.Catalog().Register(&api.CatalogRegistration{Node: d.owner, Address: "127.0.0.1", NodeMeta: map[string]string{"external-node": "true"}}, nil))(t)
	service := func(name, more, check string) string {
		return stateDocument("ExternalService", name, fmt.Sprintf("address: 127.0.0.1, %s checks: [{name: up, interval: 1s, initialStatus: warning, %s}]", more, check))
	}
	tcp, esm := service("NAME-tcp", "", fmt.Sprintf("tcp: %q", address)), service("NAME-esm", "node: NAME,", fmt.Sprintf("http: %q", web.URL+"/esm"))
	assert.Contains(t, d.declare(tcp, esm).apply(), "Left to consul-esm")
	monitor := harness.Must(d.holding(`key_prefix "legate/_state/" { policy = "read" } node_prefix "" { policy = "read" }
		service_prefix "NAME-" { policy = "write" }`).command("monitor", "--refresh", "1s").Start())(t)
	defer monitor.Kill()

	d.awaitStatus("NAME-tcp", api.HealthPassing)
	require.NoError(t, listener.Close())
	assert.Contains(t, d.awaitStatus("NAME-tcp", api.HealthCritical).Output, "connection refused")
	defer listen().Close()
	d.awaitStatus("NAME-tcp", api.HealthPassing)

	d.declare(tcp, esm, service("NAME-web", "", fmt.Sprintf("http: %q, method: POST, header: {Host: [shop.test], X-Key: [k]}", web.URL))).apply()
	passing := d.awaitStatus("NAME-web", api.HealthPassing)
	status.Store(http.StatusNoContent)
	seen := probes.Load()
	d.await("more probes", func() bool { return probes.Load() >= seen+2 })
	assert.Equal(t, passing, d.instances("NAME-web")[0].Checks[0], "the same status is not written again")
	status.Store(http.StatusTooManyRequests)
	d.awaitStatus("NAME-web", api.HealthWarning)
	status.Store(http.StatusServiceUnavailable)
	d.awaitStatus("NAME-web", api.HealthCritical)
	d.exits(0, "plan")

	d.pruneAll()
	d.await("the checks to stop", func() bool { return strings.Contains(monitor.Output(), "count=0") })
	assert.Zero(t, esmProbes.Load())
	monitor.Stop()
	assert.NoError(t, harness.Must(monitor.Wait(t.Context()))(t).Err())
	assert.Contains(t, d.with("CONSUL_HTTP_TOKEN=unknown").exits(1, "monitor"), "Consul does not know the token")
}
