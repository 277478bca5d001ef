package config

import (
	"fmt"

	"github.com/legate-k8s/legate/internal/consul"
)

// IsSet reports whether the credential is configured in any way.
func (s Secret) IsSet() bool { return s.SecretName != "" || s.File != "" || s.Value != "" }

// DefaultCAKey is the key of a CA's Secret when secretKey is unset.
const DefaultCAKey = "tls.crt"

// CACertPEM returns Consul's CA, or "" if none is configured.
func (v *Values) CACertPEM() (string, error) { return v.credentials()[0].read() }

// Token returns the operator's token, or "" if none is configured.
func (v *Values) Token() (string, error) { return v.credentials()[1].read() }

// GossipKey returns the gossip key, or "" if none is configured.
func (v *Values) GossipKey() (string, error) { return v.credentials()[2].read() }

// HostCACertPEM returns authMethod.caCert, or "" if none is configured.
func (v *Values) HostCACertPEM() (string, error) { return v.credentials()[3].read() }

// ClientCertPEM returns global.tls.clientCert, or "" if none is configured.
func (v *Values) ClientCertPEM() (string, error) { return v.credentials()[4].read() }

// ClientKeyPEM returns global.tls.clientKey, or "" if none is configured.
func (v *Values) ClientKeyPEM() (string, error) { return v.credentials()[5].read() }

// HasClientCertificate reports whether legate presents one to the servers' HTTPS port.
func (v *Values) HasClientCertificate() bool {
	return v.Global.TLS.Enabled && v.Global.TLS.ClientCert.IsSet()
}

// ClientCertificate returns the certificate and its key.
func (v *Values) ClientCertificate() (cert, key string, err error) {
	if cert, err = v.ClientCertPEM(); err == nil {
		key, err = v.ClientKeyPEM()
	}
	return cert, key, err
}

type credential struct {
	*Secret
	key   string
	parse func(string) (string, error)
}

func (v *Values) credentials() [6]credential {
	return [...]credential{
		{&v.Global.TLS.CACert, "global.tls.caCert", consul.ParseCA},
		{&v.Global.ACLs.BootstrapToken, "global.acls.bootstrapToken", consul.ParseToken},
		{&v.Global.GossipEncryption.Secret, "global.gossipEncryption", consul.ParseGossipKey},
		{&v.AuthMethod.CACert, "authMethod.caCert", consul.ParseCA},
		{&v.Global.TLS.ClientCert, "global.tls.clientCert", consul.ParseCA},
		{&v.Global.TLS.ClientKey, "global.tls.clientKey", consul.ParsePrivateKey},
	}
}

// read goes to the file on each call, so that a caller sees a rotated Secret.
func (c credential) read() (string, error) {
	switch {
	case c.File != "":
		text, err := consul.ReadCredential(c.File, c.parse)
		if err != nil {
			return "", fmt.Errorf("%s.file: %w", c.key, err)
		}
		return text, nil
	case c.Value != "":
		text, err := c.parse(c.Value)
		if err != nil && c.SecretName != "" {
			return "", fmt.Errorf("%s: the Secret %s %w", c.key, c.SecretName, err)
		} else if err != nil {
			return "", fmt.Errorf("%s.value %w", c.key, err)
		}
		return text, nil
	case c.SecretName != "":
		return "", fmt.Errorf("%[1]s is in the Secret %[2]s, which cannot be read from here: save it to a file and set %[1]s.file", c.key, c.SecretName)
	}
	return "", nil
}
