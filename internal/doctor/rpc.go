package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
)

// The first byte of a connection to the RPC port says what follows.
const (
	rpcPlain       = 0
	rpcTLS         = 3
	rpcAutoEncrypt = 7
)

func (e *exam) checkRPC(ctx context.Context) finding {
	peers, err := e.client.Status().PeersWithQueryOptions(reading(ctx))
	if err != nil {
		return unchecked("listing the servers: %v", err)
	}
	var trust *tls.Config
	if e.values.Global.TLS.Enabled {
		if trust, err = e.agentTLS(ctx); err != nil {
			return unchecked("%v", err)
		}
	}
	return worst(each(peers, func(peer string) finding { return e.probeRPC(ctx, peer, trust) })...)
}

// agentTLS verifies as an agent does: by the name that only servers have, whatever address was dialled.
func (e *exam) agentTLS(ctx context.Context) (*tls.Config, error) {
	global := &e.values.Global
	ca, err := e.values.CACertPEM()
	if err != nil {
		return nil, err
	}
	verify := x509.VerifyOptions{}
	if ca = cmp.Or(ca, e.connection.CAPEM); ca != "" {
		verify.Roots = x509.NewCertPool()
		verify.Roots.AppendCertsFromPEM([]byte(ca))
	}
	datacenter := global.Datacenter
	if datacenter == "" {
		// The nearest comes first, and that is the servers' own.
		var known []string
		if _, err := e.client.Raw().Query("/v1/catalog/datacenters", &known, reading(ctx)); err != nil {
			return nil, fmt.Errorf("asking for the datacenter: %w", err)
		}
		datacenter = cmp.Or(known...)
	}
	name := "server." + datacenter + "." + strings.TrimSuffix(global.Domain, ".")
	if global.TLS.Verify {
		verify.DNSName = name
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, ServerName: name,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection does it, since the name is optional and the chain is not.
		VerifyConnection: func(state tls.ConnectionState) error {
			options := verify
			options.Intermediates = x509.NewCertPool()
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		},
	}, nil
}

func (e *exam) probeRPC(ctx context.Context, peer string, trust *tls.Config) finding {
	var wantsCertificate bool
	if trust != nil {
		trust = trust.Clone()
		trust.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			wantsCertificate = true
			return &tls.Certificate{}, nil
		}
	}
	kind, method := byte(rpcTLS), "Status.Ping"
	autoEncrypt := e.values.Global.TLS.EnableAutoEncrypt
	if autoEncrypt {
		// An agent's first call. Without a request to sign, it is refused and changes nothing.
		kind, method = rpcAutoEncrypt, "AutoEncrypt.Sign"
	}
	refusal, err := call(ctx, peer, trust, kind, method, e.Timeout)
	var dial *net.OpError
	unreachable := errors.As(err, &dial) && dial.Op == "dial"
	switch {
	case unreachable && e.outsider:
		return unchecked(outsiderReason)
	case err == nil && autoEncrypt && strings.Contains(refusal, "must be enabled"):
		return noAutoEncrypt.because("%s: %s", peer, refusal)
	case err == nil:
		return ok("%s", peer)
	case strings.Contains(err.Error(), "x509:"):
		return rpcUntrusted.because("%s: %v", peer, err)
	case wantsCertificate && e.consulK8s != nil:
		return ok("%s, as far as the certificate that each agent has of its own", peer)
	case wantsCertificate, trust == nil && !unreachable && !errors.Is(err, os.ErrDeadlineExceeded):
		return rpcNeedsCertificate.because("%s: %v", peer, err)
	}
	return rpcBlocked.because("%s: %v", peer, err)
}

// call makes one RPC without arguments, and returns the error that the server answered with.
func call(ctx context.Context, address string, trust *tls.Config, kind byte, method string, timeout time.Duration) (string, error) {
	socket, err := (&net.Dialer{Timeout: timeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	conn, err := socket, socket.SetDeadline(time.Now().Add(timeout))
	if err == nil && trust != nil {
		_, err = socket.Write([]byte{kind})
		conn = tls.Client(socket, trust)
	}
	if err == nil && kind != rpcAutoEncrypt {
		_, err = conn.Write([]byte{rpcPlain})
	}
	handle := &codec.MsgpackHandle{}
	encoder := codec.NewEncoder(conn, handle)
	if err == nil {
		err = encoder.Encode(struct{ ServiceMethod string }{method})
	}
	if err == nil {
		err = encoder.Encode(struct{}{})
	}
	var answer struct{ Error string }
	if err == nil {
		err = codec.NewDecoder(conn, handle).Decode(&answer)
	}
	return answer.Error, err
}
