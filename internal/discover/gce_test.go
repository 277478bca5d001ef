package discover

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/discover/query"
)

func gceZone(zone string, n int, status, env, tags string) string {
	return fmt.Sprintf(`"zones/%s": {"instances": [{"name": "consul-%d", "status": %q, "labels": {"env": %q}, "tags": {"items": [%s]}, "networkInterfaces": [
		{"network": "https://www.googleapis.com/compute/v1/projects/p/global/networks/default", "networkIP": "192.0.2.%[2]d"},
		{"network": "https://www.googleapis.com/compute/v1/projects/host/global/networks/shared-%[2]d", "networkIP": "198.51.100.%[2]d"}]}]}`,
		zone, n, status, env, tags)
}

var gceZones = []string{
	gceZone("us-east1-b", 1, "RUNNING", "prod", `"auto-join", "cluster-a"`),
	gceZone("us-west1-a", 2, "RUNNING", "prod", `"auto-join", "cluster-b"`),
	gceZone("us-west1-b", 3, "RUNNING", "dev", `"auto-join", "cluster-a"`),
	gceZone("us-west1-b", 4, "TERMINATED", "prod", `"auto-join", "cluster-a"`),
	`"zones/us-west1-c": {"instances": [{"name": "untagged", "status": "RUNNING"}]}`,
	`"zones/europe-west1-b": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}`,
}

func aggregatedList(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/compute/v1/projects/p/aggregated/instances" {
		gceRefusal(w, http.StatusNotFound, "notFound", "The resource was not found")
		return
	}
	items, next := page(gceZones, r.FormValue("pageToken"))
	fmt.Fprintf(w, `{"kind": "compute#instanceAggregatedList", "items": {%s}, "nextPageToken": %q}`, strings.Join(items, ","), next)
}

func gceRefusal(w http.ResponseWriter, status int, reason, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": {"code": %d, "message": %q, "errors": [{"domain": "global", "reason": %q}]}}`, status, message, reason)
}

func gceAt(t *testing.T, handler http.HandlerFunc) string {
	return "provider=gce project_name=p tag_value=auto-join endpoint=" + serve(t, handler)
}

func TestGCEsTagsLabelsZonesAndNetworkAllNarrow(t *testing.T) {
	consul := gceAt(t, aggregatedList)
	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.3", found(t, consul+"/compute/v1/"), "every page, past an empty one")
	assert.Equal(t, "192.0.2.1", found(t, consul+" tag_value=cluster-a label=env=prod"))
	assert.Equal(t, "192.0.2.2 192.0.2.3", found(t, consul+" zone_pattern=us-west1-.*"))
	requireNoMatch(t, consul+" zone_pattern=us-west1")
	requireNoMatch(t, consul+" tag_value=cluster")
	requireNoMatch(t, consul+" network=red-2")

	servers, err := find(t, consul+" network=shared-2")
	require.NoError(t, err)
	assert.Equal(t, []query.Server{{IP: ip("198.51.100.2"), Name: "consul-2", Zone: "us-west1-a", Network: "shared-2"}}, servers)
}

func TestGCEsThrottlingIsWaitedOutAndItsRefusalIsNot(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.3", found(t, gceAt(t, func(w http.ResponseWriter, r *http.Request) {
		switch requests.Add(1) {
		case 1:
			gceRefusal(w, http.StatusTooManyRequests, "rateLimitExceeded", "Rate Limit Exceeded")
		case 3:
			gceRefusal(w, http.StatusForbidden, "rateLimitExceeded", "Quota exceeded for quota metric 'List requests'")
		default:
			aggregatedList(w, r)
		}
	})))

	requests.Store(0)
	assert.Contains(t, failure(t, gceAt(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		gceRefusal(w, http.StatusForbidden, "forbidden", "Required permission for 'projects/p'")
	})), "403 Forbidden: Required permission for 'projects/p'")
	assert.EqualValues(t, 1, requests.Load())
}

func TestAZoneThatIsDownHidesNoOtherAndIsNotAnEmptyAnswer(t *testing.T) {
	consul := gceAt(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"items": {%s}, "unreachables": ["zones/us-west1-a"]}`, gceZones[0])
	})
	assert.Equal(t, "192.0.2.1", found(t, consul))
	assert.Contains(t, failure(t, consul+" tag_value=cluster-b"), "could not list us-west1-a")
	requireNoMatch(t, consul+" tag_value=cluster-b zone_pattern=us-east1-b")
}

func TestAServiceAccountsKeyGivesTheTokenAndTheProject(t *testing.T) {
	var grants atomic.Int32
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/token" && r.FormValue("assertion") != "":
			grants.Add(1)
			fmt.Fprint(w, `{"access_token": "granted", "token_type": "Bearer", "expires_in": 3600}`)
		case r.Header.Get("Authorization") == "Bearer granted":
			aggregatedList(w, r)
		default:
			gceRefusal(w, http.StatusUnauthorized, "required", "Login Required")
		}
	})
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "key.json")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil,
		`{"type": "service_account", "project_id": "p", "client_email": "consul@example.test", "token_uri": %q, "private_key": %q}`,
		endpoint+"/token", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})), 0o600))

	consul := "provider=gce tag_value=cluster-b endpoint=" + endpoint
	assert.Equal(t, "192.0.2.2", found(t, consul+" credentials_file="+file))
	assert.Contains(t, failure(t, consul+" project_name=p"), "Login Required")
	assert.Contains(t, failure(t, consul), "add project_name=NAME")
	assert.Contains(t, failure(t, consul+" credentials_file="+file+".gone"), "no such file")

	q, err := query.Parse(consul + " credentials_file=" + file)
	require.NoError(t, err)
	grants.Store(0)
	var finder Finder
	for range 3 {
		_, err := finder.Lookup(t.Context(), q)
		require.NoError(t, err)
	}
	assert.EqualValues(t, 1, grants.Load(), "a finder signs in once")
}
