package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"

	"github.com/hashicorp/consul/api"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/legate-k8s/legate/internal/authmethod"
	"github.com/legate-k8s/legate/internal/config"
	"github.com/legate-k8s/legate/internal/consul"
)

// values returns the values file with the flags laid over it.
func (f *flags) values() (*config.Values, error) {
	values := config.Default()
	if f.config == "" {
		// As for consul-k8s and the Consul CLI, HTTPS then has to be asked for.
		values.Global.TLS.Enabled = false
	} else {
		var err error
		if values, err = config.Load(f.config); err != nil {
			return nil, err
		}
	}
	global := &values.Global
	global.Name, global.LogLevel = cmp.Or(f.name, global.Name), cmp.Or(f.logLevel, global.LogLevel)
	if f.given["log-json"] {
		global.LogJSON = f.logJSON
	}
	if f.host != "" {
		values.ExternalServers.K8sAuthMethodHost, global.Federation.K8sAuthMethodHost = f.host, ""
	}
	values.AuthMethod.NodeAgents = append(values.AuthMethod.NodeAgents, f.nodeAgents...)
	if err := values.Validate(); err != nil {
		return nil, fmt.Errorf("with the flags applied (-resource-prefix is global.name, -auth-method-host is k8sAuthMethodHost): %w", err)
	}
	return values, nil
}

// loader reads every setting afresh, and keeps the clients whose settings have not changed.
type loader struct {
	*flags

	kube         *authmethod.Kube
	kubeContents string
	consul       *consul.Servers
	options      consul.Options
}

func (l *loader) load(ctx context.Context) (*authmethod.Settings, error) {
	values, err := l.values()
	if err != nil {
		return nil, err
	}
	settings := &authmethod.Settings{Values: values}
	if l.clusterUID == "" {
		if settings.Kube, err = l.cluster(); err != nil {
			return nil, err
		}
	}
	options, err := l.consulOptions(ctx, values)
	if err != nil {
		return nil, err
	}
	if l.consul == nil || !reflect.DeepEqual(options, l.options) {
		servers, err := consul.NewServers(options)
		if err != nil {
			return nil, err
		}
		l.consul, l.options = servers, options
	}
	settings.Consul = l.consul
	if l.remove {
		return settings, nil
	}
	if gossip := &values.Global.GossipEncryption; gossip.Delivery == config.GossipKeyByKV {
		if settings.GossipKey, err = l.credential(ctx, "global.gossipEncryption", &gossip.Secret, values.GossipKey); err != nil {
			return nil, err
		}
	}
	settings.HostCA, err = l.credential(ctx, "authMethod.caCert", &values.AuthMethod.CACert, values.HostCACertPEM)
	return settings, err
}

func (l *loader) cluster() (*authmethod.Kube, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = l.kubeconfig
	source := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: l.context})
	restConfig, err := source.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is named: give -kubeconfig, or run this in a pod with a service account")
	}
	namespace := l.namespace
	if err == nil && namespace == "" {
		namespace, _, err = source.Namespace()
	}
	if err == nil {
		err = rest.LoadTLSFiles(restConfig)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the kubeconfig: %w", err)
	}
	contents := fmt.Sprintf("%s %s %s %q %q %q", restConfig.Host, namespace, restConfig.BearerToken, restConfig.CAData, restConfig.CertData, restConfig.KeyData)
	if l.kube == nil || contents != l.kubeContents {
		kube, err := authmethod.NewKube(restConfig, namespace)
		if err != nil {
			return nil, err
		}
		l.kube, l.kubeContents = kube, contents
	}
	return l.kube, nil
}

// consulOptions reads no credential that a flag or variable overrides, since its Secret may be out of reach.
func (l *loader) consulOptions(ctx context.Context, values *config.Values) (consul.Options, error) {
	tls := &values.Global.TLS
	if l.caFile != "" || os.Getenv(api.HTTPCAFile) != "" || os.Getenv(api.HTTPCAPath) != "" {
		tls.CACert = config.Secret{}
	}
	if tls.Enabled && !values.ExternalServers.UseSystemRoots {
		if _, err := l.credential(ctx, "global.tls.caCert", &tls.CACert, values.CACertPEM); err != nil {
			return consul.Options{}, err
		}
	}
	if values.HasClientCertificate() {
		_, certErr := l.credential(ctx, "global.tls.clientCert", &tls.ClientCert, values.ClientCertPEM)
		_, keyErr := l.credential(ctx, "global.tls.clientKey", &tls.ClientKey, values.ClientKeyPEM)
		if err := errors.Join(certErr, keyErr); err != nil {
			return consul.Options{}, err
		}
	}
	options, err := values.Consul()
	if err != nil {
		return options, err
	}
	if l.config == "" {
		options.Port = 0
	}
	if err := options.ApplyConnectionEnvironment(); err != nil {
		return options, err
	}
	if len(l.servers) > 0 {
		options.Servers = l.servers
	}
	options.Port, options.ServerName = cmp.Or(l.port, options.Port), cmp.Or(l.serverName, options.ServerName)
	if l.caFile != "" {
		options.CAPEM, options.CAFile, options.CAPath, options.HTTPS = "", l.caFile, "", true
	}
	if l.given["use-https"] {
		options.HTTPS = l.https
	}
	// As text, so that a changed file makes a new client.
	if options.CAPEM, err = options.CA(); err != nil {
		return options, err
	}
	options.Token, err = l.token(ctx, values)
	return options, err
}

func (l *loader) token(ctx context.Context, values *config.Values) (string, error) {
	if l.tokenFile != "" {
		token, err := consul.ReadToken(l.tokenFile)
		if err != nil {
			return "", fmt.Errorf("-bootstrap-token-file: %w", err)
		}
		return token, nil
	}
	token, err := consul.TokenFromEnvironment()
	if err == nil && token == "" {
		token, err = l.credential(ctx, "global.acls.bootstrapToken", &values.Global.ACLs.BootstrapToken, values.Token)
	}
	if err == nil && token == "" && values.Global.ACLs.ManageSystemACLs {
		err = errors.New("no Consul token is given: set global.acls.bootstrapToken, -bootstrap-token-file or CONSUL_HTTP_TOKEN")
	}
	return token, err
}

// credential returns one of the values' credentials, first fetching it if only its Secret is named.
func (l *loader) credential(ctx context.Context, field string, source *config.Secret, read func() (string, error)) (string, error) {
	if source.SecretName == "" || source.File != "" || source.Value != "" {
		return read()
	}
	kube, err := l.cluster()
	if err != nil {
		return "", fmt.Errorf("%s is in a Secret: %w", field, err)
	}
	name, key := kube.Namespace+"/"+source.SecretName, cmp.Or(source.SecretKey, config.DefaultCAKey)
	secret, err := kube.Client.CoreV1().Secrets(kube.Namespace).Get(ctx, source.SecretName, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("%[1]s: reading the Secret %[2]s: %[3]w. Check -k8s-namespace, or set %[1]s.file", field, name, err)
	}
	if source.Value = string(secret.Data[key]); source.Value == "" {
		return "", fmt.Errorf("%[1]s: the Secret %[2]s has nothing under %[3]q. Set %[1]s.secretKey to one of its keys: %[4]q",
			field, name, key, slices.Sorted(maps.Keys(secret.Data)))
	}
	return read()
}
