package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

// BenchmarkState times the whole legate process, from its start and with its
// parsing, against a loop of one PUT per key over one kept connection.
func BenchmarkState(b *testing.B) {
	const rounds = 3
	consul := harness.NewConsul(b, harness.ConsulOptions{})
	transport := &http.Transport{TLSClientConfig: consul.CA.TLSConfig()}
	client := harness.Must(api.NewClient(&api.Config{Address: consul.Servers[0].URL(), Token: consul.Token, HttpClient: &http.Client{Transport: transport}}))(b)

	var requests atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(consul.Servers[0].URL()))(b))
	proxy.Transport = transport
	counting := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	defer counting.Close()

	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	_, _ = fmt.Fprintln(table, "keys\ta request per key\tapply\tfaster by\tapply per key\tits requests\tunchanged plan\tits requests\t")
	for _, keys := range []int{1000, 10000} {
		file := stateOfKeys(b, keys)
		legate := func(verb string, env ...string) func() {
			command := harness.Must(harness.Legate("legate", verb, "-f", file))(b)
			command.Env = append(consul.Env(), env...)
			return func() { require.NoError(b, harness.Must(command.Run(b.Context()))(b).Err()) }
		}
		counted := func(verb string) int32 {
			requests.Store(0)
			legate(verb, "CONSUL_HTTP_ADDR="+counting.URL)()
			return requests.Load()
		}
		// Between runs Consul must hold exactly the keys, and then nothing.
		checkAndEmpty := func() {
			names, _, err := client.KV().Keys("bench/", "", nil)
			require.NoError(b, err)
			require.Len(b, names, keys)
			harness.Must(client.KV().DeleteTree("", nil))(b)
		}
		applyRequests, planRequests := counted("apply"), counted("plan")
		checkAndEmpty()

		var times [3][]time.Duration
		timed := func(column int, run func()) {
			start := time.Now()
			run()
			times[column] = append(times[column], time.Since(start))
		}
		for range rounds {
			timed(0, func() {
				for i := range keys {
					harness.Must(client.KV().Put(&api.KVPair{Key: fmt.Sprint("bench/key-", i), Value: fmt.Append(nil, "value-", i)}, nil))(b)
				}
			})
			checkAndEmpty()
			timed(1, legate("apply"))
			timed(2, legate("plan"))
			checkAndEmpty()
		}
		middle := func(column int) time.Duration { return slices.Sorted(slices.Values(times[column]))[rounds/2] }
		ratio := float64(middle(0)) / float64(middle(1))
		_, _ = fmt.Fprintf(table, "%d\t%d ms\t%d ms\t%.1f\t%d µs\t%d\t%d ms\t%d\t\n", keys, middle(0).Milliseconds(), middle(1).Milliseconds(),
			ratio, middle(1).Microseconds()/int64(keys), applyRequests, middle(2).Milliseconds(), planRequests)
		b.ReportMetric(ratio, fmt.Sprintf("faster/%dkeys", keys))
	}
	_ = table.Flush()
	b.ReportMetric(0, "ns/op")
}

func stateOfKeys(b *testing.B, keys int) string {
	var text strings.Builder
	for i := range keys {
		fmt.Fprintf(&text, "---\napiVersion: legate.consul/v1alpha1\nkind: KeyValue\nmetadata:\n  name: key-%d\nspec:\n  key: bench/key-%[1]d\n  value: value-%[1]d\n", i)
	}
	file := filepath.Join(b.TempDir(), "keys.yaml")
	require.NoError(b, os.WriteFile(file, []byte(text.String()), 0o600))
	return file
}
