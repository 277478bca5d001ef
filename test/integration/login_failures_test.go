package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

const retrying = "trying again"

// initWith returns the pod's init command. Each flag replaces any of its name.
func initWith(t *testing.T, pod *harness.Pod, flags ...string) harness.Command {
	t.Helper()
	command := harness.Must(pod.Command(contract.InitContainer))(t)
	for _, flag := range flags {
		name, _, _ := strings.Cut(flag, "=")
		command.Args = slices.DeleteFunc(command.Args, func(arg string) bool { return strings.HasPrefix(arg, name+"=") })
	}
	command.Args = append(command.Args, flags...)
	return command
}

func awaitOutput(t *testing.T, process *harness.Process, text string) {
	t.Helper()
	require.NoError(t, process.Await(t.Context(), fmt.Sprintf("%q in the output", text), func(context.Context) error {
		if !strings.Contains(process.Output(), text) {
			return errors.New("not there")
		}
		return nil
	}))
}

// requireFailure checks what an operator finds after a failed run.
func requireFailure(t *testing.T, pod *harness.Pod, result harness.Result, wants ...string) {
	t.Helper()
	require.Equal(t, 1, result.ExitCode, result.Output)
	message := harness.Must(pod.TerminationMessage())(t)
	for _, want := range wants {
		assert.Contains(t, message, want)
	}
	assert.True(t, strings.HasSuffix(result.Output, message), "the log ends with the termination message:\n%s", result.Output)
	assert.Less(t, len(message), 4096, "the kubelet cuts a longer one")
	assert.NotContains(t, result.Output, harness.Must(pod.ReadFile(contract.InitContainer, contract.BearerFile))(t))
	assert.Empty(t, harness.Must(os.ReadDir(pod.HostPath(contract.InitContainer, contract.LoginDir)))(t), "nothing is half-written")
}

// editMethod changes one key of the method's config until the test ends.
func (s site) editMethod(t *testing.T, key, value string) (restore func()) {
	t.Helper()
	acl := s.Consul.Client.ACL()
	method, _, err := acl.AuthMethodRead(s.Cluster.KubernetesMethod(), nil)
	require.NoError(t, err)
	set := func(value any) {
		method.Config[key] = value
		_, _, err := acl.AuthMethodUpdate(method, nil)
		require.NoError(t, err)
	}
	before := method.Config[key]
	set(value)
	restore = func() { set(before) }
	t.Cleanup(restore)
	return restore
}

func TestInitStopsAtOnceOnWhatCannotHeal(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	bare := harness.NewConsul(t, harness.ConsulOptions{NoACLs: true, NoTLS: true, NoGossipEncryption: true})
	wrongCA := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(wrongCA, harness.Must(harness.NewCA("another"))(t).PEM, 0o600))

	for _, row := range []struct {
		name    string
		flags   []string
		prepare func(*testing.T, *harness.Pod)
		wants   []string
	}{
		{name: "wrong CA", flags: []string{"-ca-file=" + wrongCA}, wants: []string{"client -> Consul", "global.tls.caCert"}},
		{name: "wrong server name", flags: []string{"-tls-server-name=server.dc9.consul"}, wants: []string{"client -> Consul", "externalServers.tlsServerName"}},
		{name: "HTTP to an HTTPS port", flags: []string{"-use-https=false"}, wants: []string{"client -> Consul", "global.tls.enabled"}},
		{name: "HTTPS to an HTTP port", flags: []string{"-server-address=" + bare.Servers[0].Addr()}, wants: []string{"client -> Consul", "externalServers.httpsPort"}},
		{name: "no ACLs", flags: []string{"-server-address=" + bare.Servers[0].Addr(), "-use-https=false"}, wants: []string{"manageSystemACLs"}},
		{name: "wrong datacenter", flags: []string{"-datacenter=dc9"}, wants: []string{"global.datacenter"}},
		{
			name:    "Host is another cluster",
			prepare: func(t *testing.T, _ *harness.Pod) { s.editMethod(t, "Host", otherKube(t).URL) },
			wants:   []string{"Consul -> Kubernetes API server", "x509", "server-acl-init"},
		},
		{
			name: "reviewer is another cluster's",
			prepare: func(t *testing.T, _ *harness.Pod) {
				require.NoError(t, otherKube(t).EnsureServiceAccount(t.Context(), "default", "stranger"))
				s.editMethod(t, "ServiceAccountJWT", harness.Must(otherKube(t).Token(t.Context(), "default", "stranger"))(t))
			},
			wants: []string{"Consul -> Kubernetes API server", "rejected the reviewer's token"},
		},
		{
			name: "reviewer has no rights",
			prepare: func(t *testing.T, _ *harness.Pod) {
				s.editMethod(t, "ServiceAccountJWT", harness.Must(s.Kube.Token(t.Context(), s.namespace, "default"))(t))
			},
			wants: []string{"Consul -> Kubernetes API server", "system:auth-delegator"},
		},
		{
			name: "token has another audience",
			prepare: func(t *testing.T, pod *harness.Pod) {
				token := harness.Must(s.Kube.Token(t.Context(), s.namespace, "default", "vault"))(t)
				require.NoError(t, os.WriteFile(pod.HostPath(contract.InitContainer, contract.BearerFile), []byte(token), 0o600))
			},
			wants: []string{"auth method", "audience"},
		},
	} {
		t.Run(row.name, func(t *testing.T) {
			pod := s.app(t)
			if row.prepare != nil {
				row.prepare(t, pod)
			}
			result := harness.Must(initWith(t, pod, append(row.flags, "-timeout=30s")...).Run(t.Context()))(t)
			assert.NotContains(t, result.Output, retrying)
			requireFailure(t, pod, result, append(row.wants, "broken hop: ", "Fix: ")...)
		})
	}
	assert.Empty(t, s.tokens(t))
}

func TestInitWaitsForWhatCanHeal(t *testing.T) {
	t.Parallel()
	s := newSite(t, harness.NewConsul(t, harness.ConsulOptions{}))
	heals := func(t *testing.T, pod *harness.Pod, symptom string, heal func()) {
		t.Helper()
		process := harness.Must(pod.Start(contract.InitContainer))(t)
		awaitOutput(t, process, symptom)
		heal()
		require.NoError(t, harness.Must(process.Wait(t.Context()))(t).Err())
		s.requireToken(t, pod, contract.InitContainer)
	}
	register := func() { harness.Must(s.Register(t.Context()))(t) }

	t.Run("no auth method yet", func(t *testing.T) {
		heals(t, s.app(t), "The auth method does not exist", register)
	})
	t.Run("no binding rule yet", func(t *testing.T) {
		namespace := uniqueName("late")
		require.NoError(t, s.OptIn(t.Context(), namespace, contract.InjectEnabled, nil))
		heals(t, s.create(t, harness.AppPod(namespace, "early")), "No binding rule matches", register)
	})
	t.Run("no gossip key yet", func(t *testing.T) {
		harness.Must(s.Consul.Client.KV().Delete(s.Cluster.GossipKeyPath(), nil))(t)
		spec, _ := s.agentPod(t)
		heals(t, s.create(t, spec), "no gossip key", register)
	})
	t.Run("Consul cannot reach the Host", func(t *testing.T) {
		restore := s.editMethod(t, "Host", "https://"+harness.Addr(harness.Must(harness.FreePort())(t)))
		heals(t, s.app(t), "authMethod.type: jwt", restore)
	})
	t.Run("refused connection", func(t *testing.T) {
		s.Consul.Servers[0].Kill()
		heals(t, s.app(t), "connection refused", func() { require.NoError(t, s.Consul.Servers[0].Start()) })
	})
	assert.Len(t, s.tokens(t), 5, "one for each pod, however often it tried")
}

func TestInitGivesUpAtItsDeadlineAndSaysWhy(t *testing.T) {
	t.Parallel()
	closed := harness.Addr(harness.Must(harness.FreePort())(t))
	s := newSite(t, sharedConsul(t), "init: {timeout: 2s}", fmt.Sprintf("externalServers: {hosts: [%q]}", closed))
	pod := s.app(t)

	result := harness.Must(pod.Run(t.Context(), contract.InitContainer))(t)
	assert.Contains(t, result.Output, retrying)
	requireFailure(t, pod, result, "gave up after 2s", "broken hop: client -> Consul", closed, "externalServers.hosts")
}

func TestInitLeavesNoTokenBehindWhenItCannotFinish(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))

	t.Run("its file cannot be written", func(t *testing.T) {
		pod := s.app(t)
		path := filepath.Join(pod.HostPath(contract.InitContainer, contract.BearerFile), "under-a-file")
		result := harness.Must(initWith(t, pod, "-token-sink-file="+path).Run(t.Context()))(t)
		requireFailure(t, pod, result, "Mount a writable volume")
		assert.Empty(t, s.tokens(t))
	})
	t.Run("it is stopped after the login", func(t *testing.T) {
		harness.Must(s.Consul.Client.KV().Delete(s.Cluster.GossipKeyPath(), nil))(t)
		spec, _ := s.agentPod(t)
		pod := s.create(t, spec)
		process := harness.Must(pod.Start(contract.InitContainer))(t)
		awaitOutput(t, process, "no gossip key")
		require.Len(t, s.tokens(t), 1)

		process.Stop()
		requireFailure(t, pod, harness.Must(process.Wait(t.Context()))(t), "stopped by a signal")
		assert.Empty(t, s.tokens(t))
	})
}

func TestInitFailsOverAndWaitsForALeader(t *testing.T) {
	t.Parallel()
	consul := harness.NewConsul(t, harness.ConsulOptions{Servers: 3})
	s := newRegisteredSite(t, consul)

	// Each starts at a random server, so some of these meet the dead one first.
	consul.Servers[2].Kill()
	var pods []*harness.Pod
	for range 12 {
		pods = append(pods, s.app(t))
		require.NoError(t, pods[len(pods)-1].Init(t.Context()))
	}

	consul.Servers[1].Kill()
	require.NoError(t, harness.Await(t.Context(), "the last server to have no leader", func(context.Context) error {
		if leader, err := consul.Client.Status().Leader(); err == nil && leader != "" {
			return errors.New("it follows " + leader)
		}
		return nil
	}))
	waiting := s.app(t)
	process := harness.Must(waiting.Start(contract.InitContainer))(t)
	awaitOutput(t, process, "no leader")
	require.NoError(t, errors.Join(consul.Servers[1].Start(), consul.Servers[2].Start()))
	require.NoError(t, harness.Must(process.Wait(t.Context()))(t).Err())

	require.NoError(t, consul.AwaitReady(t.Context()))
	for _, pod := range append(pods, waiting) {
		query := &api.QueryOptions{Token: harness.Must(pod.Token())(t), RequireConsistent: true}
		_, _, err := consul.Client.ACL().TokenReadSelf(query)
		assert.NoError(t, err, pod.Name)
	}
}
