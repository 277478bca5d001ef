//go:build faults && linux

package faults

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func TestRegistrationSurvivesAKillAtEachStep(t *testing.T) {
	r := newRig(t, time.Second)
	harness.Must(r.Register(t.Context()))(t)
	want := harness.Must(r.objects())(t)

	step := 1
	for finished := false; !finished; step++ {
		harness.Must(r.Register(t.Context(), "-remove"))(t)
		passed := t.Run(fmt.Sprint("step ", step), func(t *testing.T) {
			o := r.startRollout(t)
			write := r.registerUntil(t, step)
			if finished = write == ""; !finished {
				t.Log("killed after", write)
			}

			r.watch(t, "-interval", "1s") // A leftover proof goes on the second pass.
			o.awaitLogins(t, 2)
			o.finish(t)
			r.requireInvariants(t)
			require.NoError(t, harness.Await(t.Context(), "the objects of an undisturbed run", func(context.Context) error {
				got, err := r.objects()
				if err == nil && !slices.Equal(got, want) {
					err = fmt.Errorf("got %q, want %q", got, want)
				}
				return err
			}))
		})
		if !passed {
			return
		}
		for _, pod := range r.live {
			require.NoError(t, r.Kube.DeletePod(t.Context(), pod.Pod))
		}
		r.live = nil
	}
	require.Greater(t, step, len(want), "each object takes at least one step")
}

// registerUntil runs server-acl-init, and kills it between Consul's commit of
// its nth write and the reply. It returns that write, or "" if there were fewer.
func (r *rig) registerUntil(t *testing.T, n int) string {
	t.Helper()
	var writes atomic.Int64
	reached := make(chan string, 1)
	killed := make(chan struct{})

	proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(r.Consul.Servers[0].URL()))(t))
	proxy.Transport = &http.Transport{TLSClientConfig: r.Consul.CA.TLSConfig(), DisableKeepAlives: true}
	proxy.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	proxy.ModifyResponse = func(response *http.Response) error {
		if request := response.Request; request.Method != http.MethodGet && writes.Add(1) == int64(n) {
			reached <- request.Method + " " + request.URL.Path
			<-killed
			return errors.New("its client was killed")
		}
		return nil
	}
	pair := harness.Must(r.Consul.CA.Issue(harness.Loopback))(t)
	server := httptest.NewUnstartedServer(proxy)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{harness.Must(tls.X509KeyPair(pair.Cert, pair.Key))(t)}}
	server.StartTLS()
	defer server.Close()
	defer close(killed)

	process := harness.Must(harness.Must(r.ServerACLInit("-server-address", server.Listener.Addr().String()))(t).Start())(t)
	defer process.Kill()
	ended := make(chan error, 1)
	go func() {
		result, err := process.Wait(t.Context())
		ended <- errors.Join(err, result.Err())
	}()
	select {
	case write := <-reached:
		return write
	case err := <-ended:
		require.NoError(t, err)
		return ""
	}
}

// objects names every method, rule, role and policy. One made twice is there twice.
func (r *rig) objects() (names []string, err error) {
	acl := r.Consul.Client.ACL()
	methods, _, methodErr := acl.AuthMethodList(nil)
	rules, _, ruleErr := acl.BindingRuleList("", nil)
	roles, _, roleErr := acl.RoleList(nil)
	policies, _, policyErr := acl.PolicyList(nil)
	for _, method := range methods {
		names = append(names, "method "+method.Name)
	}
	for _, rule := range rules {
		names = append(names, "rule "+rule.BindName+" of "+rule.AuthMethod)
	}
	for _, role := range roles {
		names = append(names, "role "+role.Name)
	}
	for _, policy := range policies {
		names = append(names, "policy "+policy.Name)
	}
	slices.Sort(names)
	return names, errors.Join(methodErr, ruleErr, roleErr, policyErr)
}
