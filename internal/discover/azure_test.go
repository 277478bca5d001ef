package discover

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/discover/query"
)

func azureNIC(n int, tags, network string) string {
	return fmt.Sprintf(`{"name": "nic-%d", "location": "westeurope", "tags": %s, "properties": {"ipConfigurations": [{"name": "ipconfig1", "properties": {
		"privateIPAddress": "192.0.2.%[1]d", "subnet": {"id": "/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/%[3]s/subnets/default"}}}]}}`,
		n, tags, network)
}

var azureLists = map[string][]string{
	"/subscriptions/s/providers/Microsoft.Network/networkInterfaces": {
		azureNIC(1, `{"role": "consul", "env": "prod"}`, "blue"),
		azureNIC(2, `{"Role": "consul", "env": "prod"}`, "green"),
		azureNIC(3, `{"role": "consul", "env": "Prod"}`, "blue"),
		azureNIC(4, `null`, "blue"),
	},
	"/subscriptions/s/resourceGroups/g/providers/Microsoft.Network/networkInterfaces": {azureNIC(1, `{"role": "consul"}`, "blue")},
	"/subscriptions/s/resourceGroups/g/providers/microsoft.Compute/virtualMachineScaleSets/consul/networkInterfaces": {
		azureNIC(5, `null`, "blue"), azureNIC(6, `null`, "blue"),
	},
}

func listInterfaces(w http.ResponseWriter, r *http.Request) {
	all, ok := azureLists[r.URL.Path]
	if !ok || r.FormValue("api-version") == "" {
		azureRefusal(w, http.StatusNotFound, "ResourceNotFound")
		return
	}
	items, next := page(all, r.FormValue("$skiptoken"))
	if next != "" {
		scheme := map[bool]string{true: "http", false: "https"}[r.TLS == nil]
		next = scheme + "://" + r.Host + r.URL.Path + "?api-version=" + r.FormValue("api-version") + "&$skiptoken=" + next
	}
	fmt.Fprintf(w, `{"value": [%s], "nextLink": %q}`, strings.Join(items, ","), next)
}

func azureRefusal(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"error": {"code": %q, "message": "See the code."}}`, code)
}

func azureAt(t *testing.T, handler http.HandlerFunc) string {
	return "provider=azure subscription_id=s endpoint=" + serve(t, handler)
}

const azureTag = " tag_name=role tag_value=consul"

func TestAzuresTagsGroupAndNetworkAllNarrow(t *testing.T) {
	azure := azureAt(t, listInterfaces)
	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.3", found(t, azure+azureTag), "every page, past an empty one")
	assert.Equal(t, "192.0.2.1 192.0.2.2", found(t, azure+azureTag+" tag_name=env tag_value=prod"))
	assert.Equal(t, "192.0.2.1", found(t, azure+azureTag+" resource_group=g"))
	assert.Equal(t, "192.0.2.5 192.0.2.6", found(t, azure+" resource_group=g vm_scale_set=consul"))
	requireNoMatch(t, azure+azureTag+" tag:key=env,value=qa")
	assert.Contains(t, failure(t, azure+" resource_group=g vm_scale_set=other"), "ResourceNotFound")

	servers, err := find(t, azure+azureTag+" virtual_network=Green")
	require.NoError(t, err)
	assert.Equal(t, []query.Server{{IP: ip("192.0.2.2"), Name: "nic-2", Zone: "westeurope", Network: "green"}}, servers)
}

func TestAzuresThrottlingIsWaitedOut(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	assert.Equal(t, "192.0.2.1 192.0.2.2 192.0.2.3", found(t, azureAt(t, func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 2 {
			w.Header().Set("Retry-After", "1")
			azureRefusal(w, http.StatusTooManyRequests, "TooManyRequests")
			return
		}
		listInterfaces(w, r)
	})+azureTag))
}

func TestANextPageElsewhereIsNotFollowed(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the link was followed") })
	assert.Contains(t, failure(t, azureAt(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"value": [], "nextLink": %q}`, elsewhere)
	})+azureTag), "another server")
}

func TestAzuresClientSecretComesFromTheStringOrTheEnvironment(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch authority := "https://" + r.Host + "/t"; {
		case strings.HasSuffix(r.URL.Path, "/openid-configuration"):
			fmt.Fprintf(w, `{"issuer": "%[1]s/v2.0", "authorization_endpoint": "%[1]s/oauth2/v2.0/authorize", "token_endpoint": "%[1]s/oauth2/v2.0/token"}`, authority)
		case r.URL.Path == "/t/oauth2/v2.0/token" && r.FormValue("client_secret") == "right=":
			fmt.Fprint(w, `{"token_type": "Bearer", "expires_in": 3599, "access_token": "granted"}`)
		case r.URL.Path == "/t/oauth2/v2.0/token":
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error": "invalid_client", "error_description": "AADSTS7000215: Invalid client secret %s"}`, r.FormValue("client_secret"))
		case r.Header.Get("Authorization") == "Bearer granted":
			listInterfaces(w, r)
		default:
			azureRefusal(w, http.StatusForbidden, "AuthorizationFailed")
		}
	}))
	t.Cleanup(server.Close)
	azure := "provider=azure tag_name=env tag_value=Prod endpoint=" + server.URL
	assert.Contains(t, failure(t, azure), "add subscription_id=ID")

	t.Setenv("ARM_SUBSCRIPTION_ID", "s")
	assert.Contains(t, failure(t, azure), "Microsoft.Network/networkInterfaces/read")
	assert.Contains(t, failure(t, azure+" secret_access_key=right="), "needs tenant_id and client_id")
	assert.Equal(t, "192.0.2.3", found(t, azure+" tenant_id=t client_id=c secret_access_key=right="))
	refused := failure(t, azure+" tenant_id=t client_id=c secret_access_key=hunter2")
	assert.Contains(t, refused, "AADSTS7000215")
	assert.NotContains(t, refused, "hunter2")

	t.Setenv("ARM_TENANT_ID", "t")
	t.Setenv("ARM_CLIENT_ID", "c")
	t.Setenv("ARM_CLIENT_SECRET", "right=")
	assert.Equal(t, "192.0.2.3", found(t, azure))
}
