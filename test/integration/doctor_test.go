package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/contract"
	"github.com/legate-k8s/legate/internal/doctor"
	"github.com/legate-k8s/legate/test/harness"
)

// The parts share one cluster and run in order, each leaving the patient healthy.
func TestDoctor(t *testing.T) {
	t.Parallel()
	kube, consul := harness.NewKube(t), harness.NewConsul(t, harness.ConsulOptions{})
	t.Run("SaysWhenNothingIsInstalled", func(t *testing.T) {
		result := harness.Run(t, "legate", "doctor", "--kubeconfig", kube.Kubeconfig)
		assert.Equal(t, 2, result.ExitCode)
		assert.Contains(t, result.Output, "found neither legate nor consul-k8s")
	})
	t.Run("ConsulK8s", func(t *testing.T) { doctorMeetsConsulK8s(t, kube, consul) })

	p := newPatient(t, kube, consul)
	before := p.holdings(t)
	require.True(t, t.Run("HealthyIsAllTicks", p.isAllTicks))

	strange, closed := harness.Must(harness.NewCA("stranger"))(t), harness.Addr(harness.Must(harness.FreePort())(t))
	// The last one takes the reviewer away.
	for _, b := range slices.Concat(p.clusterBreakages(strange, closed), p.consulBreakages(strange, closed), p.agentBreakages(closed), p.loginBreakages(strange, closed)) {
		t.Run(b.name, func(t *testing.T) {
			d := p.examine(t, b.do(t)...)
			assert.Equal(t, b.want, d.firstCause(), d.raw)
		})
	}
	p.register(t)

	t.Run("WhatABrokenHopHidesIsNotATick", p.hidesNothingBehindABrokenHop)
	t.Run("WorksWithTheExamplesRole", p.worksWithTheExamplesRole)
	t.Run("WorksWithoutTheOperatorsToken", p.worksWithoutTheOperatorsToken)
	t.Run("NamesAServiceWithoutEndpoints", p.namesAnEmptyService)
	t.Run("Pod", p.explainsPods)
	t.Run("InterruptedDuringALogin", p.logsOutWhenInterrupted)
	t.Run("HealthyAgain", p.isAllTicks)
	t.Run("LeavesNothingBehind", func(t *testing.T) { assert.ElementsMatch(t, before, p.holdings(t)) })
	t.Run("JWT", func(t *testing.T) {
		flags := p.with(t, `authMethod: {type: jwt}`)
		p.register(t, "-config", flags[len(flags)-1])
		d := p.examine(t, flags...)
		assert.Len(t, d.hops(doctor.OK), len(d.Hops), d.raw)
	})
	t.Run("AgentLost", p.noticesALostAgent)
}

func (p *patient) isAllTicks(t *testing.T) {
	result := harness.Run(t, "legate", "doctor", "--kubeconfig", p.Kube.Kubeconfig)
	t.Log(result.Output)
	require.NoError(t, result.Err())
	assert.Equal(t, 20, strings.Count(result.Stdout, "✓"))
	assert.Contains(t, result.Stdout, "20 ok, 0 failed, 0 not checked, 0 not used.")
	assert.Contains(t, result.Stdout, "✓ Gossip to each server by UDP (from this machine, ")
}

func (p *patient) hidesNothingBehindABrokenHop(t *testing.T) {
	d := p.examine(t, p.with(t, fmt.Sprintf(`externalServers: {httpsPort: %d}`, harness.Must(harness.FreePort())(t)))...)
	assert.Equal(t, []string{"consul-address"}, d.hops(doctor.Failed))
	assert.Equal(t, []string{
		"consul-tls", "consul-leader", "consul-token", "auth-method", "login", "binding-rules",
		"gossip-tcp", "gossip-key", "gossip-udp", "rpc", "agents", "tokens",
	}, d.hops(doctor.Unchecked))
}

func (p *patient) worksWithTheExamplesRole(t *testing.T) {
	rights, _, found := strings.Cut(doctorFile(t, "examples", "doctor.yaml"), "apiVersion: v1\nkind: Pod")
	require.True(t, found)
	doctorApply(t, p.Kube, rights)
	kubeconfig := harness.Must(p.Kube.KubeconfigFor(t.Context(), patientRelease, "legate-doctor"))(t)
	d := runDoctor(t, kubeconfig)
	assert.Len(t, d.hops(doctor.OK), len(d.Hops), d.raw)

	// Someone who may see nothing in the cluster is told so, and not that it is broken.
	d = runDoctor(t, harness.Must(p.Kube.KubeconfigFor(t.Context(), "plain", "default"))(t), p.with(t)...)
	assert.Equal(t, doctor.Unchecked, d.Status, d.raw)
	assert.Equal(t, []string{"installation", "consul-address", "consul-tls", "consul-leader", "gossip-tcp", "gossip-key", "gossip-udp", "rpc"}, d.hops(doctor.OK))
}

func (p *patient) worksWithoutTheOperatorsToken(t *testing.T) {
	flags := p.with(t, `global: {acls: {bootstrapToken: null}}`)
	d := p.examine(t, flags...)
	assert.Equal(t, doctor.Unchecked, d.Status, d.raw)
	assert.Subset(t, d.hops(doctor.OK), []string{"login", "gossip-udp", "rpc"})
	assert.Subset(t, d.hops(doctor.Unchecked), []string{"consul-token", "auth-method", "binding-rules", "agents", "tokens"})

	p.editMethod(t, map[string]any{"Host": otherKube(t).URL})
	d = p.examine(t, flags...)
	assert.Equal(t, "login: wrong-host", d.firstCause())
	assert.Contains(t, d.raw, "through "+otherKube(t).URL)
}

func (p *patient) namesAnEmptyService(t *testing.T) {
	doctorApply(t, p.Kube, `
apiVersion: v1
kind: Service
metadata: {name: servers, namespace: legate}
spec: {clusterIP: None}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: servers, namespace: legate, labels: {kubernetes.io/service-name: servers}}
addressType: IPv4
endpoints: []`)
	d := p.examine(t, p.with(t, `externalServers: {hosts: [servers.legate.svc]}`)...)
	assert.Equal(t, "consul-address: no-servers", d.firstCause())
	assert.Contains(t, d.raw, "has no endpoints")
}

func (p *patient) explainsPods(t *testing.T) {
	expect := func(t *testing.T, pod *harness.Pod, want, says string) diagnosis {
		t.Helper()
		d := p.examine(t, "pod", pod.Namespace+"/"+pod.Name)
		assert.Equal(t, want, d.firstCause(), d.raw)
		assert.Contains(t, d.raw, says)
		return d
	}
	app := func(t *testing.T, namespace string, labels, annotations map[string]string) *harness.Pod {
		t.Helper()
		pod := harness.AppPod(namespace, uniqueName("app"))
		pod.Labels, pod.Annotations = labels, annotations
		return p.create(t, pod)
	}
	t.Run("Healthy", func(t *testing.T) {
		d := expect(t, p.agent, "", "runs its own agent")
		assert.Len(t, d.hops(doctor.OK), len(d.Hops), d.raw)
	})
	t.Run("OptedOut", func(t *testing.T) {
		expect(t, app(t, "shop", map[string]string{contract.InjectLabel: contract.InjectDisabled}, nil), "pod-injection: pod-skipped", "opted-out")
	})
	t.Run("OlderThanTheLabel", func(t *testing.T) {
		pod := app(t, "plain", map[string]string{contract.InjectLabel: contract.InjectSidecar}, nil)
		misspelt := app(t, "plain", nil, map[string]string{contract.Prefix + "gossip-mod": "pod-ip"})
		expect(t, pod, "pod-injection: not-opted-in", "namespace plain has no label")
		p.label(t, "plain", `{"labels": {"legate.consul/inject": "enabled"}}`, `{"labels": null}`)
		expect(t, pod, "pod-injection: pod-missed", "injected as: sidecar")
		expect(t, misspelt, "pod-injection: pod-refused", "gossip-mode")
	})
	t.Run("WrongHost", func(t *testing.T) {
		pod := app(t, "shop", nil, nil)
		p.editMethod(t, map[string]any{"Host": otherKube(t).URL})
		require.Error(t, pod.Init(t.Context()))
		p.reportInit(t, pod, doctorInitEnded(1, harness.Must(pod.TerminationMessage())(t)))
		d := expect(t, pod, "pod-login: wrong-host", "broken hop: Consul -> Kubernetes API server")
		assert.Equal(t, []string{"pod-login", "pod-init"}, d.hops(doctor.Failed))
	})
	t.Run("NoImage", func(t *testing.T) {
		pod := app(t, "shop", nil, nil)
		p.reportInit(t, pod, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "no such image"}})
		expect(t, pod, "pod-init: init-not-started", "ImagePullBackOff")
	})
	t.Run("TokenDeleted", func(t *testing.T) {
		pod := app(t, "shop", nil, nil)
		require.NoError(t, pod.Init(t.Context()))
		p.reportInit(t, pod, doctorInitEnded(0, ""))
		assert.Equal(t, doctor.OK, expect(t, pod, "", "service default-shop").Status)
		harness.Must(p.Consul.Client.ACL().Logout(&api.WriteOptions{Token: harness.Must(pod.Token())(t)}))(t)
		expect(t, pod, "pod-token: pod-token-gone", string(pod.UID))
	})
	t.Run("AccountDeleted", func(t *testing.T) {
		require.NoError(t, p.Kube.EnsureServiceAccount(t.Context(), "shop", "brief"))
		spec := harness.AppPod("shop", "orphan")
		spec.Spec.ServiceAccountName = "brief"
		pod := p.create(t, spec)
		require.NoError(t, p.Kube.Client.CoreV1().ServiceAccounts("shop").Delete(t.Context(), "brief", metav1.DeleteOptions{}))
		expect(t, pod, "pod-login: no-service-account", "shop/brief")
	})
	t.Run("BadInput", func(t *testing.T) {
		for args, says := range map[string]string{
			"pod shop/absent": "there is no pod shop/absent", "pod web": "NS/NAME", "pod": "NS/NAME", "pod a/b/c": "NS/NAME",
			"-o yaml": "text or json", "--timeout 0": "--timeout", "--nothing": "unknown flag", "pods": "unknown command",
		} {
			result := harness.Run(t, "legate", append([]string{"doctor", "--kubeconfig", p.Kube.Kubeconfig}, strings.Fields(args)...)...)
			assert.Equal(t, 2, result.ExitCode, args)
			assert.Contains(t, result.Output, says)
		}
	})
}

// The signal comes when Consul has made a token, and doctor has not heard of it yet.
func (p *patient) logsOutWhenInterrupted(t *testing.T) {
	pid := make(chan int, 1)
	proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(p.Consul.Servers[0].URL()))(t))
	proxy.Transport = &http.Transport{TLSClientConfig: p.Consul.CA.TLSConfig(), DisableKeepAlives: true}
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.URL.Path != "/v1/acl/login" || response.StatusCode != http.StatusOK {
			return nil
		}
		defer time.Sleep(500 * time.Millisecond)
		return syscall.Kill(<-pid, syscall.SIGINT)
	}
	front := httptest.NewServer(proxy)
	defer front.Close()

	before := p.holdings(t)
	command := harness.Must(harness.Legate("legate", "doctor", "--kubeconfig", p.Kube.Kubeconfig))(t)
	command.Env = []string{"CONSUL_HTTP_ADDR=" + front.URL}
	process := harness.Must(command.Start())(t)
	defer process.Kill()
	pid <- process.PID()
	result := harness.Must(process.Wait(t.Context()))(t)
	assert.Equal(t, 2, result.ExitCode)
	assert.Contains(t, result.Output, "interrupted")
	assert.Contains(t, result.Output, "overridden here, and not for pods, by CONSUL_HTTP_ADDR")
	assert.ElementsMatch(t, before, p.holdings(t))
}

func (p *patient) noticesALostAgent(t *testing.T) {
	const failed = 4
	p.process.Kill()
	require.NoError(t, harness.Await(t.Context(), "the servers to notice", func(context.Context) error {
		members, err := p.Consul.Client.Agent().Members(false)
		if !slices.ContainsFunc(members, func(member *api.AgentMember) bool { return member.Status == failed }) {
			return errors.Join(err, errors.New("no member has failed"))
		}
		return nil
	}))
	assert.Equal(t, "pod-agent: agent-failed", p.examine(t, "pod", "shop/agent").firstCause())
}

func TestDoctorOnOtherServers(t *testing.T) {
	t.Parallel()
	examine := func(t *testing.T, consul *harness.Consul, overlays ...string) (d diagnosis) {
		t.Helper()
		// The cluster is only there to be named, so the hops of its webhook are left out.
		d = runDoctor(t, otherKube(t).Kubeconfig, "--config", harness.Must(consul.Values("other", overlays...))(t))
		d.Hops = d.Hops[slices.IndexFunc(d.Hops, func(hop doctor.Hop) bool { return hop.ID == "consul-address" }):]
		return d
	}
	t.Run("NoAutoEncrypt", func(t *testing.T) {
		consul := harness.NewConsul(t, harness.ConsulOptions{NoACLs: true, NoGossipEncryption: true, NoAutoEncrypt: true})
		assert.Contains(t, examine(t, consul).hops(doctor.OK), "rpc")
		assert.Equal(t, "rpc: no-auto-encrypt", examine(t, consul, `global: {tls: {enableAutoEncrypt: true}}`).firstCause())
	})
	t.Run("NoSecurityAndThenNoLeader", func(t *testing.T) {
		consul := harness.NewConsul(t, harness.ConsulOptions{Servers: 2, NoACLs: true, NoTLS: true, NoGossipEncryption: true})
		d := examine(t, consul)
		assert.Equal(t, []string{"consul-address", "consul-leader", "gossip-tcp", "gossip-udp", "rpc"}, d.hops(doctor.OK), d.raw)
		assert.Len(t, d.hops(doctor.Unused), len(d.Hops)-5, d.raw)

		consul.Servers[1].Kill()
		require.NoError(t, harness.Await(t.Context(), "the loss of the leader", func(context.Context) error {
			if leader, err := consul.Client.Status().Leader(); err != nil || leader != "" {
				return errors.Join(err, errors.New("there is one"))
			}
			return nil
		}))
		d = examine(t, consul, fmt.Sprintf(`externalServers: {hosts: [%q]}`, consul.Servers[0].Addr()))
		assert.Equal(t, "consul-leader: no-leader", d.firstCause(), d.raw)
	})
}
