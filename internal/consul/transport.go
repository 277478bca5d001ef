package consul

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-rootcerts"
)

// patience is how long a server may be silent where a healthy one answers at
// once: connecting, the TLS handshake and a ping.
const patience = 10 * time.Second

func (o *Options) httpClient(skip *shunned) (*http.Client, error) {
	tlsConfig, err := o.tlsConfig()
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(o.Timeout, DefaultTimeout)
	return &http.Client{Transport: &timeoutTransport{timeout: timeout, Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: patience, Control: skip.control}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: patience,
		IdleConnTimeout:     time.Minute,
		// A login may be queued for minutes. Pings tell that from a server that hangs.
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: patience, PingTimeout: patience},
	}}}, nil
}

func (o *Options) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         o.ServerName,
		InsecureSkipVerify: o.SkipVerify, //nolint:gosec // Only by CONSUL_HTTP_SSL_VERIFY=false.
	}
	ca, err := o.CA()
	if err != nil {
		return nil, err
	}
	if err := rootcerts.ConfigureTLS(config, &rootcerts.Config{CACertificate: []byte(ca), CAPath: o.CAPath}); err != nil {
		return nil, fmt.Errorf("loading Consul's CA from %s: %w", o.CAPath, err)
	}
	config.Certificates, err = o.clientCertificates()
	return config, err
}

// CA returns the CA from CAPEM or CAFile, or "" if neither is set.
func (o *Options) CA() (string, error) {
	if o.CAPEM != "" || o.CAFile == "" {
		return o.CAPEM, nil
	}
	ca, err := ReadCredential(o.CAFile, ParseCA)
	if err != nil {
		return "", fmt.Errorf("reading Consul's CA: %w", err)
	}
	return ca, nil
}

// timeoutTransport bounds every request that has no reason to be slow. Giving
// up on a login does not cancel it, and leaks its token, so a login is bounded
// only by its caller.
type timeoutTransport struct {
	*http.Transport
	timeout time.Duration
}

func (t *timeoutTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasSuffix(request.URL.Path, "/v1/acl/login") || request.URL.Query().Has("index") {
		return t.Transport.RoundTrip(request)
	}
	ctx, cancel := context.WithTimeout(request.Context(), t.timeout)
	response, err := t.Transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		cancel()
		return nil, err
	}
	response.Body = &cancelOnClose{response.Body, cancel}
	return response, nil
}

type cancelOnClose struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c *cancelOnClose) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
