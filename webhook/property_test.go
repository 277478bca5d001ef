package webhook

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/legate-k8s/legate/internal/contract"
)

// object is untyped on purpose: these pods hold fields that no type knows.
type object = map[string]any

// maybe sets a field to value, to null or to nothing.
func maybe(t *rapid.T, target object, key string, value any) {
	switch rapid.IntRange(0, 4).Draw(t, key) {
	case 0:
	case 1:
		target[key] = nil
	default:
		target[key] = value
	}
}

func some[T any](t *rapid.T, label string, choices ...T) []T {
	picked := []T{}
	for _, choice := range choices {
		if rapid.IntRange(0, 3).Draw(t, label) == 3 {
			picked = append(picked, choice)
		}
	}
	return picked
}

func drawContainer(t *rapid.T, name string) object {
	c := object{"name": name, "image": "app"}
	maybe(t, c, "futureField", object{"a/b~c": []any{1.5, rapid.String().Draw(t, "text")}})
	maybe(t, c, "env", some(t, "env",
		object{"name": "A", "value": "$(B)", "future": true}, object{"name": "CONSUL_HTTP_ADDR", "value": "own"},
		object{"name": "CONSUL_HTTP_TOKEN", "valueFrom": object{"secretKeyRef": object{"name": "s"}}}))
	maybe(t, c, "volumeMounts", some(t, "mounts", object{"name": "data", "mountPath": "/data"}))
	maybe(t, c, "ports", some(t, "ports", object{"containerPort": 80}, object{"containerPort": firstHostPort, "name": "serflan-udp"}))
	return c
}

func drawAgent(t *rapid.T) object {
	c := drawContainer(t, "consul")
	maps.Copy(c, rapid.SampledFrom([]object{
		{"image": "hashicorp/consul"},
		{"image": "hashicorp/consul", "args": []string{"agent", "-node=n"}},
		{"command": []string{"consul", "agent"}, "args": nil},
		{"command": []string{"sh", "-ec", "exec consul agent -config-dir=/consul/aclconfig"}},
	}).Draw(t, "launch"))
	maybe(t, c, "ports", some(t, "ports", object{"containerPort": 8301}, object{"containerPort": 8301, "protocol": "UDP", "hostPort": 8301}))
	return c
}

func drawPod(t *rapid.T) object {
	var regular, initial []object
	for i := range rapid.IntRange(1, 3).Draw(t, "containers") {
		regular = append(regular, drawContainer(t, fmt.Sprint("app", i)))
	}
	for i := range rapid.IntRange(0, 2).Draw(t, "initContainers") {
		initial = append(initial, drawContainer(t, fmt.Sprint("init", i)))
	}
	switch rapid.IntRange(0, 3).Draw(t, "agent") {
	case 1:
		regular = append(regular, drawAgent(t))
	case 2:
		agent := drawAgent(t)
		agent["restartPolicy"] = "Always"
		initial = append(initial, agent)
	}
	spec := object{"containers": regular}
	maybe(t, spec, "initContainers", append([]object{}, initial...))
	maybe(t, spec, "volumes", some(t, "volumes", object{"name": "data", "futureSource": object{}}))
	maybe(t, spec, "imagePullSecrets", some(t, "secrets", object{"name": "pull"}, object{"name": "own"}))
	maybe(t, spec, "dnsPolicy", rapid.SampledFrom([]string{"ClusterFirst", "Default"}).Draw(t, "policy"))
	maybe(t, spec, "securityContext", object{"runAsUser": rapid.IntRange(0, 1).Draw(t, "user")})
	maybe(t, spec, "futureSpec", 1<<40)

	notes := object{"other": "text"}
	for _, pair := range some(t, "annotations", "login=false", "gossip-mode=host-port", "gossip-port=8311", "token-containers=app0", "init-cpu=1", "gossip-key-secret=s") {
		name, value, _ := strings.Cut(pair, "=")
		notes[contract.Prefix+name] = value
	}
	meta := object{"generateName": "web-"}
	maybe(t, meta, "annotations", notes)
	maybe(t, meta, "labels", object{"app": "web"})
	p := object{"spec": spec}
	maybe(t, p, "metadata", meta)
	return p
}

// requireKept fails unless after is before with things added.
func requireKept(t *rapid.T, path string, before, after any) {
	switch before := before.(type) {
	case nil:
	case object:
		require.IsType(t, before, after, path)
		for key, value := range before {
			require.Contains(t, after, key, path)
			requireKept(t, path+"/"+key, value, after.(object)[key]) //nolint:forcetypeassert // Checked above.
		}
	case []any:
		list, _ := after.([]any)
		require.GreaterOrEqual(t, len(list), len(before), path)
		if path == "/spec/initContainers" {
			list = list[len(list)-len(before):]
		}
		for i, item := range before {
			requireKept(t, fmt.Sprint(path, "/", i), item, list[i])
		}
	default:
		if path != "/spec/dnsPolicy" || before != "ClusterFirst" || after != "ClusterFirstWithHostNet" {
			require.Equal(t, before, after, path)
		}
	}
}

func TestPatchOnlyAddsAndOnlyOnce(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "600"))
	var injectors []*Injector
	for _, values := range []string{
		"", hostPorts, "client: {hostNetwork: true, enabled: true}\nglobal: {imagePullSecrets: [{name: pull}]}",
		"global: {acls: {manageSystemACLs: false}, tls: {enabled: false}}",
	} {
		injectors = append(injectors, newInjector(t, values))
	}
	seen := map[reason]bool{}
	rapid.Check(t, func(t *rapid.T) {
		in, sidecars := injectors[rapid.IntRange(0, len(injectors)-1).Draw(t, "values")], rapid.Bool().Draw(t, "sidecars")
		original, err := json.Marshal(drawPod(t))
		require.NoError(t, err)
		first := decide(t, in, original, sidecars)
		seen[first.reason] = true
		if first.refusal != nil {
			require.Contains(t, first.refusal.message, ".ports[", "these pods can only conflict over a port")
			return
		}
		if first.patch != nil {
			var operations []struct{ Op string }
			require.NoError(t, json.Unmarshal(first.patch, &operations))
			for _, operation := range operations {
				require.Equal(t, "add", operation.Op)
			}
		}
		patched := applyPatch(t, original, first.patch)
		var before, after any
		require.NoError(t, json.Unmarshal(original, &before))
		require.NoError(t, json.Unmarshal(patched, &after))
		requireKept(t, "", before, after)

		second := decide(t, in, patched, sidecars)
		require.Nil(t, second.refusal)
		require.Empty(t, string(second.patch))
	})
	require.Subset(t, slices.Collect(maps.Keys(seen)), []reason{asWorkload, asAgent, asSidecar})
}
