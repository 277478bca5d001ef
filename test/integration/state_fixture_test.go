package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

// declarer runs legate's state verbs on one file, for an owner of its own. In
// documents, NAME stands for that owner, which keeps tests apart in a shared Consul.
type declarer struct {
	*testing.T
	consul      *harness.Consul
	api         *api.Client
	owner, file string
	env         []string
}

func newDeclarer(t *testing.T, consul *harness.Consul) *declarer {
	return &declarer{
		T: t, consul: consul, api: consul.Client, owner: uniqueName("st"),
		file: filepath.Join(t.TempDir(), "state.yaml"), env: consul.Env(),
	}
}

func stateDocument(kind, name, spec string) string {
	return fmt.Sprintf("---\napiVersion: legate.consul/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, spec)
}

func (d *declarer) named(text string) string { return strings.ReplaceAll(text, "NAME", d.owner) }

func (d *declarer) declare(documents ...string) *declarer {
	require.NoError(d, os.WriteFile(d.file, []byte(d.named(strings.Join(documents, ""))), 0o600))
	return d
}

// with returns a copy whose environment has these variables.
func (d *declarer) with(env ...string) *declarer {
	other := *d
	other.env = slices.Concat(d.env, env)
	return &other
}

// holding returns a copy whose token has only these rules.
func (d *declarer) holding(rules string) *declarer {
	policy, _, err := d.api.ACL().PolicyCreate(&api.ACLPolicy{Name: uniqueName("st-rights"), Rules: d.named(rules)}, nil)
	require.NoError(d, err)
	token, _, err := d.api.ACL().TokenCreate(&api.ACLToken{Policies: []*api.ACLLink{{ID: policy.ID}}}, nil)
	require.NoError(d, err)
	return d.with("CONSUL_HTTP_TOKEN=" + token.SecretID)
}

func (d *declarer) command(verb string, flags ...string) harness.Command {
	args := []string{verb, "--owner", d.owner}
	if verb != "monitor" {
		args = append(args, "-f", d.file)
	}
	command := harness.Must(harness.Legate("legate", append(args, flags...)...))(d)
	command.Env = d.env
	return command
}

// exits requires an exit code, and returns the output.
func (d *declarer) exits(code int, verb string, flags ...string) string {
	d.Helper()
	result := harness.Must(d.command(verb, flags...).Run(d.Context()))(d)
	require.Equal(d, code, result.ExitCode, result.Output)
	return result.Output
}

// apply also requires that the next plan is empty.
func (d *declarer) apply(flags ...string) string {
	d.Helper()
	output := d.exits(0, "apply", flags...)
	d.exits(0, "plan", flags...)
	return output
}

func (d *declarer) pruneAll() { d.declare().apply("--prune", "--allow-empty") }

func (d *declarer) key(name string) *api.KVPair {
	pair, _, err := d.api.KV().Get(d.named(name), nil)
	require.NoError(d, err)
	return pair
}

func (d *declarer) put(name, value string) {
	harness.Must(d.api.KV().Put(&api.KVPair{Key: d.named(name), Value: []byte(value)}, nil))(d)
}

func (d *declarer) instances(service string) []*api.ServiceEntry {
	entries, _, err := d.api.Health().Service(d.named(service), "", false, nil)
	require.NoError(d, err)
	return entries
}

func (d *declarer) node(name string) *api.Node {
	node, _, err := d.api.Catalog().Node(d.named(name), nil)
	require.NoError(d, err)
	if node == nil {
		return nil
	}
	return node.Node
}

// consulContents holds every object of the kinds that can be declared, with its indexes.
func consulContents(t require.TestingT, client *api.Client) map[string]string {
	contents := map[string]string{}
	for _, path := range []string{"kv/", "catalog/nodes", "health/state/any", "query", "acl/policies", "acl/roles", "acl/tokens"} {
		var items []json.RawMessage
		var err error
		if path == "kv/" {
			pairs, _, listErr := client.KV().List("", nil)
			text, _ := json.Marshal(pairs)
			require.NoError(t, listErr)
			err = json.Unmarshal(text, &items)
		} else {
			_, err = client.Raw().Query("/v1/"+path, &items, nil)
		}
		require.NoError(t, err)
		for _, item := range items {
			var is struct{ Key, Node, CheckID, Name, AccessorID string }
			require.NoError(t, json.Unmarshal(item, &is))
			// The leader goes on writing to its own node for a while.
			if strings.HasPrefix(is.Node, "server-") {
				continue
			}
			contents[path+" "+is.Key+is.Node+is.CheckID+is.Name+is.AccessorID] = string(item)
			if path == "catalog/nodes" {
				list, _, err := client.Catalog().NodeServiceList(is.Node, nil)
				require.NoError(t, err)
				for _, service := range list.Services {
					text, _ := json.Marshal(service)
					contents["service "+is.Node+"/"+service.ID] = string(text)
				}
			}
		}
	}
	return contents
}

// consulProxy serves Consul by plain HTTP through a handler that may interfere. It returns its URL.
func consulProxy(t *testing.T, consul *harness.Consul, around func(w http.ResponseWriter, r *http.Request, next http.Handler)) string {
	proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(consul.Servers[0].URL()))(t))
	if consul.CA != nil {
		proxy.Transport = &http.Transport{TLSClientConfig: consul.CA.TLSConfig(), DisableKeepAlives: true}
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { around(w, r, proxy) }))
	t.Cleanup(server.Close)
	return server.URL
}
