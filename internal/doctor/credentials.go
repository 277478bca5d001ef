package doctor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/consul/api"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/legate-k8s/legate/internal/config"
)

// credential returns one of the values' credentials, first fetching it if only its Secret is named.
func (e *exam) credential(ctx context.Context, field string, source *config.Secret, read func() (string, error)) (string, error) {
	if source.SecretName != "" && source.File == "" && source.Value == "" {
		secret, err := e.kube.Client.CoreV1().Secrets(e.namespace).Get(ctx, source.SecretName, metav1.GetOptions{})
		if err != nil {
			return "", fmt.Errorf("%s: reading the Secret %s/%s: %w", field, e.namespace, source.SecretName, err)
		}
		key := cmp.Or(source.SecretKey, config.DefaultCAKey)
		if source.Value = string(secret.Data[key]); source.Value == "" {
			return "", fmt.Errorf("%s: the Secret %s/%s has nothing under %q", field, e.namespace, source.SecretName, key)
		}
	}
	return read()
}

// unreadable tells a credential that is broken from one that is only hidden from this user.
func unreadable(err error) finding {
	if apierrors.IsForbidden(err) {
		return unchecked("%v", err)
	}
	return badCredential.because("%v", err)
}

func (e *exam) checkInstallation(ctx context.Context) finding {
	found := ok("%s", e.description)
	if tls := &e.values.Global.TLS; tls.Enabled {
		if _, err := e.credential(ctx, "global.tls.caCert", &tls.CACert, e.values.CACertPEM); err != nil {
			found, tls.CACert = unreadable(err).and(e.description), config.Secret{}
			if os.Getenv(api.HTTPCAFile)+os.Getenv(api.HTTPCAPath) == "" {
				return found
			}
		}
	}
	if tls := &e.values.Global.TLS; e.values.HasClientCertificate() {
		_, certErr := e.credential(ctx, "global.tls.clientCert", &tls.ClientCert, e.values.ClientCertPEM)
		_, keyErr := e.credential(ctx, "global.tls.clientKey", &tls.ClientKey, e.values.ClientKeyPEM)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return unreadable(err).and(e.description)
		}
	}
	options, err := e.values.Consul()
	if err == nil {
		err = options.ApplyEnvironment()
	}
	if err == nil {
		options.CAPEM, err = options.CA()
	}
	if err != nil {
		return badCredential.because("%v", err)
	}
	// The user's own credentials go only to servers that the user or an administrator has named.
	if e.unconfirmed && strings.TrimSpace(os.Getenv(api.HTTPAddrEnvName)) == "" && (options.Token != "" || options.BasicAuth != nil) {
		options.Token, options.BasicAuth = "", nil
		found = worst(found, unchecked("%s was found by its labels alone, so the credentials in CONSUL_HTTP_* are not sent to the servers that it names: "+
			"confirm it with --namespace %s, or set CONSUL_HTTP_ADDR", e.description, e.namespace))
	}
	options.Timeout = e.Timeout
	e.connection = &options

	var overrides []string
	for _, name := range []string{
		api.HTTPAddrEnvName, api.HTTPSSLEnvName, api.HTTPSSLVerifyEnvName, api.HTTPCAFile, api.HTTPCAPath,
		api.HTTPTLSServerName, api.HTTPClientCert, api.HTTPTokenEnvName, api.HTTPTokenFileEnvName,
	} {
		if os.Getenv(name) != "" {
			overrides = append(overrides, name)
		}
	}
	if len(overrides) > 0 {
		return found.and("overridden here, and not for pods, by " + strings.Join(overrides, ", "))
	}
	return found
}

// operatorToken returns "" and a finding if there is none to be had.
func (e *exam) operatorToken(ctx context.Context) (string, finding) {
	if e.connection.Token != "" {
		return e.connection.Token, finding{}
	}
	const advice = "set CONSUL_HTTP_TOKEN to a token that reads ACLs, nodes and services"
	token, err := e.credential(ctx, "global.acls.bootstrapToken", &e.values.Global.ACLs.BootstrapToken, e.values.Token)
	switch {
	case apierrors.IsNotFound(err) && e.Values == nil && !e.expectsToken(ctx), apierrors.IsForbidden(err):
		return "", unchecked("%v: %s", err, advice)
	case err != nil:
		return "", unreadable(err)
	case token == "":
		return "", unchecked("the settings name no token: %s", advice)
	}
	return token, finding{}
}

// expectsToken reports whether a pod here needs the operator's token. It may be kept beside the servers instead.
func (e *exam) expectsToken(ctx context.Context) bool { return e.serverACLInit(ctx) != nil }
