package integration

import (
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/legate-k8s/legate/test/harness"
)

func TestJWTFollowsARotationAndNeverCallsTheAPIServer(t *testing.T) {
	t.Parallel()
	kube := harness.NewKube(t)
	r := newRegistrarOn(t, kube, sharedConsul(t), asJWT, `externalServers: {k8sAuthMethodHost: "`+closedPort(t)+`"}`)
	method := r.cluster.JWTMethod()
	r.optIn("shop", nil)
	r.watch()
	old := r.bearer(method, "shop", "web")
	running := harness.Must(r.present(method, old, nil))(t)

	require.NoError(t, kube.RotateSigningKey(t.Context(), true))
	r.awaitLogin(method, "shop", "web")
	harness.Must(r.present(method, old, nil))(t)

	require.NoError(t, kube.RotateSigningKey(t.Context(), false))
	r.awaitLogin(method, "shop", "web")
	_, err := r.present(method, old, nil)
	require.ErrorContains(t, err, "no known key")
	assert.True(t, r.exists(running))

	current := r.bearer(method, "shop", "web")
	kube.APIServer.Kill()
	assert.True(t, r.writesService(harness.Must(r.present(method, current, nil))(t), "web-shop"))
	require.NoError(t, kube.Restart(t.Context()))
}

func TestJWTTakesOnlyThisClustersTokensForItsAudience(t *testing.T) {
	r := newRegistrar(t, asJWT)
	method, shop, other := r.cluster.JWTMethod(), r.optIn(uniqueName("shop"), nil), r.in(otherKube(t))
	r.run()
	other.unlabelled(shop)

	_, err := r.present(method, r.bearer("", shop, "web"), nil)
	require.ErrorContains(t, err, "aud")
	_, err = r.present(method, other.bearer(method, shop, "web"), nil)
	require.ErrorContains(t, err, "no known key")
	harness.Must(r.loginTo(method, shop, "web"))(t)
}

func TestJWKSURLIsProvedBeforeItIsRegistered(t *testing.T) {
	r := newRegistrar(t)
	shop := r.optIn(uniqueName("shop"), nil)
	// As a provider's public OIDC host does, this serves a cluster's keys to anyone.
	keysOf := func(kube *harness.Kube) (overlay, ca string) {
		proxy := httputil.NewSingleHostReverseProxy(harness.Must(url.Parse(kube.URL))(t))
		proxy.Transport = adminTransport(t, kube)
		host := httptest.NewTLSServer(proxy)
		t.Cleanup(host.Close)
		return fmt.Sprintf(`authMethod: {type: jwt, jwksURL: "%s/openid/v1/jwks"}`, host.URL),
			fmt.Sprintf(`authMethod: {caCert: {value: %q}}`, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: host.Certificate().Raw}))
	}
	assert.Contains(t, r.with(keysOf(otherKube(t))).refused(), "none of those keys signed")
	ours, ca := keysOf(r.kube)
	assert.Contains(t, r.with(ours).refused(), "unknown authority")

	r = r.with(ours, ca)
	r.run()
	assert.NotContains(t, r.method(r.cluster.JWTMethod()).Config, "JWTValidationPubKeys")
	harness.Must(r.loginTo(r.cluster.JWTMethod(), shop, "web"))(t)
	assert.Equal(t, unchanged, r.run())
}

func TestChangingTypeKeepsTheEarlierMethodWorkingUntilItIsDeleted(t *testing.T) {
	r := newRegistrar(t)
	earlier, shop := r.cluster.KubernetesMethod(), r.optIn(uniqueName("shop"), nil)
	r.run()
	running := r.loginAs(earlier, r.pod(shop, "web"), 1)
	stray := harness.Must(r.login(shop, "web"))(t)

	w := r.with(asJWT).watch(append(reaping, "-reviewer-token-refresh", "1s")...)
	r.awaitLogin(r.cluster.JWTMethod(), shop, "web")
	r.awaitLogin(earlier, r.optIn(uniqueName("shop"), nil), "web")
	r.until("a short-lived reviewer's token", func() bool { return r.reviewerExpiry() < time.Now().AddDate(0, 0, 2).Unix() })
	expiry := r.reviewerExpiry()
	r.until("its renewal", func() bool { return r.reviewerExpiry() > expiry })
	r.until("the stray to go", func() bool { return !r.exists(stray) })
	assert.True(t, r.readsGossipKey(running))
	w.Stop()

	// A route that is closed after the change is a reason for a warning, no more.
	method := r.method(earlier)
	method.Config["Host"] = closedPort(t)
	answer(r.consul.Client.ACL().AuthMethodUpdate(method, nil))(t)
	result := harness.Run(t, "server-acl-init", r.with(asJWT).args()...)
	require.NoError(t, result.Err())
	assert.Contains(t, result.Output, "consul acl auth-method delete -name "+earlier)
	assert.True(t, r.readsGossipKey(running))

	harness.Must(r.consul.Client.ACL().AuthMethodDelete(earlier, nil))(t)
	assert.Equal(t, unchanged, r.with(asJWT).run())

	byJWT := harness.Must(r.loginTo(r.cluster.JWTMethod(), shop, "web"))(t)
	r.run()
	harness.Must(r.login(shop, "web"))(t)
	assert.True(t, r.readsGossipKey(byJWT))
}
