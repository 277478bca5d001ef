package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

// meddling is one kind's document, and how someone else makes or changes its object.
type meddling struct {
	document string
	meddle   func(d *declarer, text string) error
	// read returns the text that meddle wrote, or "ours".
	read func(d *declarer) string
}

const meddledAccessor = "6f1c1d0e-3b1a-4f55-9d53-0123456789ab"

func meddlings() map[string]meddling {
	stored := func(path, field string) func(*declarer) string {
		return func(d *declarer) string {
			object := consulContents(d, d.api)[d.named(path)]
			if _, rest, found := strings.Cut(object, `"`+field+`":"`); found {
				return rest[:strings.IndexByte(rest, '"')]
			}
			return ""
		}
	}
	return map[string]meddling{
		"key": {
			stateDocument("KeyValue", "it", "key: NAME, value: ours"),
			func(d *declarer, text string) error { d.put("NAME", text); return nil },
			func(d *declarer) string { return string(d.key("NAME").Value) },
		},
		"service": {
			stateDocument("ExternalService", "NAME", "address: 127.0.0.1, tags: [ours]"),
			func(d *declarer, text string) error {
				_, err := d.api.Catalog().Register(&api.CatalogRegistration{Node: d.named("external-NAME"), Address: "127.0.0.1", SkipNodeUpdate: true,
					Service: &api.AgentService{ID: d.owner, Service: d.owner, Address: "127.0.0.1", Tags: []string{text}}}, nil)
				return err
			},
			func(d *declarer) string { return d.instances("NAME")[0].Service.Tags[0] },
		},
		"query": {
			stateDocument("PreparedQuery", "NAME", "service: {name: db, near: ours}"),
			func(d *declarer, text string) (err error) {
				query := &api.PreparedQueryDefinition{ID: stored("query NAME", "ID")(d), Name: d.owner, Service: api.ServiceQuery{Service: "db", Near: text}}
				if query.ID == "" {
					_, _, err = d.api.PreparedQuery().Create(query, nil)
				} else {
					_, err = d.api.PreparedQuery().Update(query, nil)
				}
				return err
			},
			stored("query NAME", "Near"),
		},
		"policy": {
			stateDocument("ACLPolicy", "NAME", `description: ours, hcl: 'operator = "read"'`),
			func(d *declarer, text string) error {
				policy, write := &api.ACLPolicy{ID: stored("acl/policies NAME", "ID")(d), Name: d.owner, Description: text}, d.api.ACL().PolicyCreate
				if policy.ID != "" {
					write = d.api.ACL().PolicyUpdate
				}
				_, _, err := write(policy, nil)
				return err
			},
			stored("acl/policies NAME", "Description"),
		},
		"role": {
			stateDocument("ACLRole", "NAME", "description: ours"),
			func(d *declarer, text string) error {
				role, write := &api.ACLRole{ID: stored("acl/roles NAME", "ID")(d), Name: d.owner, Description: text}, d.api.ACL().RoleCreate
				if role.ID != "" {
					write = d.api.ACL().RoleUpdate
				}
				_, _, err := write(role, nil)
				return err
			},
			stored("acl/roles NAME", "Description"),
		},
		"token": {
			stateDocument("ACLToken", "NAME", "description: ours, accessorID: "+meddledAccessor),
			func(d *declarer, text string) error {
				write := d.api.ACL().TokenUpdate
				if stored("acl/tokens "+meddledAccessor, "AccessorID")(d) == "" {
					write = d.api.ACL().TokenCreate
				}
				_, _, err := write(&api.ACLToken{AccessorID: meddledAccessor, Description: text}, nil)
				return err
			},
			stored("acl/tokens "+meddledAccessor, "Description"),
		},
	}
}

func TestStateNeverOverwritesSomeoneElseUnasked(t *testing.T) {
	t.Parallel()
	consul := harness.NewConsul(t, harness.ConsulOptions{NoTLS: true})
	for name, kind := range meddlings() {
		t.Run(name, func(t *testing.T) {
			d := newDeclarer(t, consul).declare(kind.document)
			require.NoError(t, kind.meddle(d, "made"))
			assert.Contains(t, d.exits(1, "apply", "--force"), "exists, and legate did not make it")
			assert.Equal(t, "made", kind.read(d))
			d.apply("--adopt")
			assert.Equal(t, "ours", kind.read(d))

			require.NoError(t, kind.meddle(d, "changed"))
			assert.Regexp(t, `: \[?changed\]? -> \[?ours`, d.exits(2, "plan"))
			assert.Contains(t, d.exits(1, "apply", "--adopt"), "was changed by someone else")
			assert.Contains(t, d.declare().exits(1, "apply", "--prune", "--allow-empty"), "was changed by someone else")
			assert.Equal(t, "changed", kind.read(d))
			d.declare(kind.document).apply("--force")

			// Between the plan and the write. Keys are read by a transaction, which is a PUT too.
			var once sync.Once
			keysRead := name != "key"
			proxy := consulProxy(t, consul, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPut {
					if keysRead {
						once.Do(func() { assert.NoError(t, kind.meddle(d, "raced")) })
					}
					keysRead = true
				}
				next.ServeHTTP(w, r)
			})
			racing := d.with("CONSUL_HTTP_ADDR=" + proxy).declare(strings.Replace(kind.document, "ours", "newer", 1))
			assert.Contains(t, racing.exits(1, "apply"), "was changed by someone else")
			assert.Equal(t, "raced", kind.read(d))

			d.declare(strings.Replace(kind.document, "ours", "raced", 1)).exits(0, "apply", "--force")
			d.declare().apply("--disown", "--allow-empty")
			d.pruneAll()
			assert.Equal(t, "raced", kind.read(d))
		})
	}
}

func TestStateAcceptsAChangeThatTheDocumentHasCaughtUpWith(t *testing.T) {
	t.Parallel()
	key := func(value string) string { return stateDocument("KeyValue", "it", "key: NAME, value: "+value) }
	d := newDeclarer(t, sharedConsul(t))
	d.declare(key("1")).apply()
	d.put("NAME", "2")
	d.declare(key("2")).apply()
	d.declare(key("3")).apply()
	assert.Equal(t, "3", string(d.key("NAME").Value))
}

func TestStateOwnersShareAConsul(t *testing.T) {
	t.Parallel()
	consul := sharedConsul(t)
	first, second := newDeclarer(t, consul), newDeclarer(t, consul)
	var running []*harness.Process
	for _, d := range []*declarer{first, second} {
		var documents []string
		for i := range 500 {
			documents = append(documents, stateDocument("KeyValue", fmt.Sprint("k", i), fmt.Sprint("key: NAME/", i)))
		}
		running = append(running, harness.Must(d.declare(documents...).command("apply", "--prune").Start())(t))
	}
	for _, process := range running {
		require.NoError(t, harness.Must(process.Wait(t.Context()))(t).Err(), "both write the same pages of marks at once")
	}
	second.exits(0, "plan", "--prune")

	second.declare(stateDocument("KeyValue", "taken", "key: "+first.owner+"/7, value: mine"))
	assert.Contains(t, second.exits(1, "apply", "--adopt", "--force"), fmt.Sprintf("belongs to the owner %q", first.owner))
	second.apply("--prune", "--adopt-from", first.owner)
	assert.Nil(t, second.key("NAME/0"))
	assert.NotNil(t, first.key("NAME/0"))

	assert.Contains(t, first.declare().exits(1, "apply", "--prune"), "--allow-empty")
	assert.Contains(t, first.apply("--allow-empty"), "has 499 more in Consul")
	first.pruneAll()
	left, _, err := first.api.KV().Keys(first.owner+"/", "", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{first.owner + "/7"}, left)
}
