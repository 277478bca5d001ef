package integration

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/test/harness"
)

func TestRerunKeepsAValidTokenAndReplacesAnyOther(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	spec, _ := s.agentPod(t)
	pod := s.create(t, spec)
	rerun := func() string {
		t.Helper()
		require.NoError(t, pod.Init(t.Context()))
		token := s.requireToken(t, pod, contract.InitContainer)
		assert.Contains(t, harness.Must(pod.ReadFile("consul", contract.ConfigDir+"/"+contract.ConfigFileName))(t), token.SecretID)
		return token.AccessorID
	}

	first := rerun()
	assert.Equal(t, first, rerun())
	assert.Len(t, s.tokens(t), 1)

	harness.Must(s.Consul.Client.ACL().TokenDelete(first, nil))(t)
	second := rerun()
	assert.NotEqual(t, first, second)
	assert.Len(t, s.tokens(t), 1)

	require.NoError(t, os.WriteFile(pod.HostPath(contract.InitContainer, contract.TokenFile), []byte("not\x00a token"), 0o600))
	assert.NotEqual(t, second, rerun())
}

func TestRestartedAppStillHasAWorkingToken(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t))
	spec := harness.AppPod(s.namespace, "restarting")
	spec.Spec.Containers[0].Command = []string{"consul", "acl", "token", "read", "-self"}
	pod := s.create(t, spec)
	require.NoError(t, pod.Init(t.Context()))
	accessor := s.requireToken(t, pod, "app").AccessorID

	assert.Nil(t, pod.Container("app").Lifecycle, "a hook that logs out would run at every restart")
	for range 2 {
		result := harness.Must(pod.Run(t.Context(), "app"))(t)
		require.NoError(t, result.Err())
		assert.Contains(t, result.Stdout, accessor)
	}
}

func TestTwoHundredPodsAtOnceMakeTwoHundredTokens(t *testing.T) {
	t.Parallel()
	// They use up a server's connections for this address, so it is not the shared one.
	s := newRegisteredSite(t, harness.NewConsul(t, harness.ConsulOptions{}))
	pods := make([]*harness.Pod, 200)
	for i := range pods {
		pods[i] = s.create(t, harness.AppPod(s.namespace, fmt.Sprint("app-", i)))
	}

	var logins errgroup.Group
	for _, pod := range pods {
		logins.Go(func() error { return pod.Init(t.Context()) })
	}
	require.NoError(t, logins.Wait())

	var held, existing []string
	for _, pod := range pods {
		held = append(held, s.requireToken(t, pod, "app").AccessorID)
	}
	for _, token := range s.tokens(t) {
		existing = append(existing, token.AccessorID)
	}
	assert.ElementsMatch(t, held, existing)
}

func TestPodLogsInByJWT(t *testing.T) {
	t.Parallel()
	s := newRegisteredSite(t, sharedConsul(t), "authMethod: {type: jwt}")
	spec, _ := s.agentPod(t)
	pod := s.create(t, spec)

	s.runAgent(t, pod, "consul", s.nodeName(pod))
	assert.Equal(t, s.Cluster.JWTMethod(), s.requireToken(t, pod, contract.InitContainer).AuthMethod)
}

func TestMethodUnderAnotherNameServesThePodsToo(t *testing.T) {
	t.Parallel()
	name := uniqueName("made-beforehand")
	s := newRegisteredSite(t, sharedConsul(t), "authMethod: {name: "+name+"}")
	pod := s.app(t)

	require.NoError(t, pod.Init(t.Context()))
	assert.Equal(t, name, s.requireToken(t, pod, "app").AuthMethod)
}
