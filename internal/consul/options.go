// Package consul reaches the Consul servers: addresses, TLS and failover, and
// what each of their errors means. It links no Kubernetes package, because
// client-acl-init uses it.
package consul

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

// Options says how to reach the servers.
type Options struct {
	// Servers holds hosts, host:port pairs or URLs. Port and HTTPS fill in what each leaves out.
	Servers []string
	Port    int
	HTTPS   bool

	ServerName string
	// The first of these that is set supplies the roots. With none, the system's are used.
	CAPEM, CAFile, CAPath string

	// The client certificate, if the servers demand one. The files win.
	CertFile, KeyFile string
	CertPEM, KeyPEM   string
	SkipVerify        bool
	BasicAuth         *api.HttpBasicAuth

	Datacenter string
	Token      string
	// Timeout bounds each request but a login or a blocking query. Zero means DefaultTimeout.
	Timeout time.Duration
}

// DefaultTimeout is long enough for a leader election.
const DefaultTimeout = 15 * time.Second

// ApplyEnvironment lets the Consul CLI's variables override o.
func (o *Options) ApplyEnvironment() error {
	token, err := TokenFromEnvironment()
	if err != nil {
		return err
	}
	o.Token = cmp.Or(token, o.Token)
	return o.ApplyConnectionEnvironment()
}

// ApplyConnectionEnvironment is ApplyEnvironment without the token.
func (o *Options) ApplyConnectionEnvironment() error {
	if addr := getenv(api.HTTPAddrEnvName); addr != "" {
		o.Servers = []string{addr}
	}
	if err := BoolFromEnv(api.HTTPSSLEnvName, &o.HTTPS); err != nil {
		return err
	}
	verify := !o.SkipVerify
	if err := BoolFromEnv(api.HTTPSSLVerifyEnvName, &verify); err != nil {
		return err
	}
	o.SkipVerify = !verify

	if file, dir := getenv(api.HTTPCAFile), getenv(api.HTTPCAPath); file != "" || dir != "" {
		o.CAPEM, o.CAFile, o.CAPath = "", file, dir
	}
	for name, field := range map[string]*string{
		api.HTTPTLSServerName: &o.ServerName,
		api.HTTPClientCert:    &o.CertFile,
		api.HTTPClientKey:     &o.KeyFile,
	} {
		if value := getenv(name); value != "" {
			*field = value
		}
	}
	if auth := getenv(api.HTTPAuthEnvName); auth != "" {
		user, password, _ := strings.Cut(auth, ":")
		o.BasicAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	return nil
}

// TokenFromEnvironment returns the token that the Consul CLI would use, or "".
func TokenFromEnvironment() (string, error) {
	if path := getenv(api.HTTPTokenFileEnvName); path != "" {
		token, err := ReadToken(path)
		if err != nil {
			return "", fmt.Errorf("%s: %w", api.HTTPTokenFileEnvName, err)
		}
		return token, nil
	}
	if text := getenv(api.HTTPTokenEnvName); text != "" {
		token, err := ParseToken(text)
		if err != nil {
			return "", fmt.Errorf("%s %w", api.HTTPTokenEnvName, err)
		}
		return token, nil
	}
	return "", nil
}

// BoolFromEnv sets target from the named variable, if that is set.
func BoolFromEnv(name string, target *bool) error {
	text := getenv(name)
	if text == "" {
		return nil
	}
	value, err := strconv.ParseBool(strings.ToLower(text))
	if err != nil {
		return fmt.Errorf("%s is %q: set it to true or false", name, text)
	}
	*target = value
	return nil
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }
