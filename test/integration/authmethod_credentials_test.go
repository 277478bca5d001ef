package integration

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/test/harness"
)

// reviewerExpiry returns the exp claim of the stored reviewer's token, or 0 if it has none.
func (r *registrar) reviewerExpiry() int64 {
	r.t.Helper()
	var claims struct{ Exp int64 }
	payload := harness.Must(base64.RawURLEncoding.DecodeString(strings.Split(r.setting("ServiceAccountJWT"), ".")[1]))(r.t)
	require.NoError(r.t, json.Unmarshal(payload, &claims))
	return claims.Exp
}

func TestReviewersTokenLastsAfterOneRunAndIsShortLivedUnderWatch(t *testing.T) {
	r := newRegistrar(t)
	shop := r.optIn(uniqueName("shop"), nil)
	r.run()
	assert.Greater(t, r.reviewerExpiry(), time.Now().AddDate(99, 0, 0).Unix())

	w := r.watch("-reviewer-token-ttl", "10m", "-reviewer-token-refresh", "1s")
	first := r.reviewerExpiry()
	assert.LessOrEqual(t, first, time.Now().Add(10*time.Minute).Unix())
	r.until("a later expiry", func() bool { return w.metric("legate_reviewer_token_expiry_timestamp_seconds") > float64(first) })
	assert.Greater(t, r.reviewerExpiry(), first)
	harness.Must(r.login(shop, "web"))(t)
}

func TestReviewersTokenIsStillRenewedWhileAChangeOfTypeIsRefused(t *testing.T) {
	r := newRegistrar(t)
	shop := r.optIn(uniqueName("shop"), nil)
	r.run()
	first := r.reviewerExpiry()

	r.with(`authMethod: {type: jwt, name: `+r.cluster.KubernetesMethod()+`}`).startWatch("-reviewer-token-refresh", "1s")
	r.awaitEvent("default", "SyncFailed", r.cluster.KubernetesMethod()+`" is of type kubernetes`)
	r.until("a new reviewer's token", func() bool { return r.reviewerExpiry() != first })
	harness.Must(r.login(shop, "web"))(t)
}

// fillTokenSecret does the token controller's part, since envtest has no kube-controller-manager.
func (r *registrar) fillTokenSecret(name string, key *rsa.PrivateKey) {
	r.t.Helper()
	ctx, core := r.t.Context(), r.kube.Client.CoreV1()
	var secret *corev1.Secret
	r.await("the Secret", func() (err error) {
		secret, err = core.Secrets("default").Get(ctx, name, metav1.GetOptions{})
		return err
	})
	require.Equal(r.t, corev1.SecretTypeServiceAccountToken, secret.Type)
	account := harness.Must(core.ServiceAccounts("default").Get(ctx, secret.Annotations[corev1.ServiceAccountNameKey], metav1.GetOptions{}))(r.t)
	const prefix = "kubernetes.io/serviceaccount/"
	claims := harness.Must(json.Marshal(map[string]string{
		"iss": "kubernetes/serviceaccount", "sub": "system:serviceaccount:default:" + account.Name,
		prefix + "namespace": "default", prefix + "secret.name": name,
		prefix + "service-account.name": account.Name, prefix + "service-account.uid": string(account.UID),
	}))(r.t)
	signer := harness.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil))(r.t)
	token := harness.Must(harness.Must(signer.Sign(claims))(r.t).CompactSerialize())(r.t)
	secret.Data = map[string][]byte{corev1.ServiceAccountTokenKey: []byte(token)}
	harness.Must(core.Secrets("default").Update(ctx, secret, metav1.UpdateOptions{}))(r.t)
}

func TestClusterThatCapsTokensGetsALastingOneFromASecret(t *testing.T) {
	t.Parallel()
	key := harness.Must(rsa.GenerateKey(rand.Reader, 2048))(t)
	keyFile := savedAs(t, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	kube := harness.NewKube(t, "--service-account-max-token-expiration=1h", "--service-account-key-file="+keyFile)
	r := newRegistrarOn(t, kube, sharedConsul(t))
	r.optIn("shop", nil)
	first := harness.Start(t, "server-acl-init", r.args()...)
	r.fillTokenSecret(string(r.cluster)+"-legate-reviewer-token", key)
	require.NoError(t, harness.Must(first.Wait(t.Context()))(t).Err())
	assert.Zero(t, r.reviewerExpiry())
	harness.Must(r.login("shop", "web"))(t)
	assert.Equal(t, unchanged, r.run())

	w := r.watch()
	capped := r.reviewerExpiry()
	assert.InDelta(t, time.Now().Add(time.Hour).Unix(), capped, 600)
	w.awaitTicks(methodsPassed, 4)
	assert.Equal(t, capped, r.reviewerExpiry(), "a token that was cut short is not replaced at every pass")
}

func TestChangedClusterCAAndSigningKeyAreFollowed(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	serveUnderNewCA := func() (ca *harness.CA, flag string) {
		ca = harness.Must(harness.NewCA("kubernetes"))(t)
		cert, key, err := harness.Must(ca.Issue("localhost"))(t).Write(dir)
		require.NoError(t, err)
		return ca, fmt.Sprintf("--tls-sni-cert-key=%s,%s:localhost", cert, key)
	}
	oldCA, flag := serveUnderNewCA()
	kube := harness.NewKube(t, flag)
	r := newRegistrarOn(t, kube, sharedConsul(t))
	r.publishRootCA(oldCA.PEM)
	r.optIn("shop", nil)
	r.watch("-auth-method-host", strings.Replace(kube.URL, harness.Loopback, "localhost", 1))
	harness.Must(r.login("shop", "web"))(t)

	newCA, _ := serveUnderNewCA()
	require.NoError(t, kube.RotateSigningKey(t.Context(), false))
	_, err := r.login("shop", "web")
	require.ErrorContains(t, err, "x509")

	r.publishRootCA(newCA.PEM)
	r.awaitLogin(r.cluster.KubernetesMethod(), "shop", "web")
	assert.NotContains(t, r.setting("CACert"), string(oldCA.PEM))

	// The CA of server-acl-init's own connection, which comes with a new kubeconfig.
	require.NoError(t, kube.RotateCA(t.Context()))
	require.NoError(t, os.Rename(kube.Kubeconfig, r.kubeconfig))
	r.awaitLogin(r.cluster.KubernetesMethod(), r.optIn("later", nil), "web")
}

func TestSecretFilesAreReadAgainAndABrokenOneIsSurvived(t *testing.T) {
	r := newRegistrar(t)
	first := r.tokenWith(r.documented("The operator's token"))
	tokenFile, keyFile := savedAs(t, first.SecretID), savedAs(t, r.consul.GossipKey)
	r = r.with(fmt.Sprintf(`global: {acls: {bootstrapToken: {file: %q}}, gossipEncryption: {file: %q}}`, tokenFile, keyFile))
	r.watch()

	require.NoError(t, os.Remove(keyFile))
	r.awaitEvent("default", "InvalidSettings", keyFile)
	r.awaitLogin(r.cluster.KubernetesMethod(), r.optIn(uniqueName("shop"), nil), "web")

	harness.Must(r.consul.Client.ACL().TokenDelete(first.AccessorID, nil))(t)
	r.awaitEvent("default", "SyncFailed", "does not know the token")
	const newKey = "MDEyMzQ1Njc4OWFiY2RlZg=="
	require.NoError(t, os.Rename(savedAs(t, r.consul.Token), tokenFile))
	require.NoError(t, os.Rename(savedAs(t, newKey), keyFile))
	r.until("the new gossip key", func() bool {
		return string(answer(r.consul.Client.KV().Get(r.cluster.GossipKeyPath(), nil))(t).Value) == newKey
	})
}
