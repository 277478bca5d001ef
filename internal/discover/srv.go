package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/legate-k8s/legate/internal/discover/query"
)

func lookUpSRV(ctx context.Context, q query.Query) (servers []query.Server, err error) {
	resolver, domain := net.DefaultResolver, q.Domain
	if q.Endpoint != "" {
		if resolver, err = resolverAt(q.Endpoint); err != nil {
			return nil, err
		}
		// This machine's search domains mean nothing to another server.
		domain = strings.TrimSuffix(domain, ".") + "."
	}
	_, records, err := resolver.LookupSRV(ctx, strings.TrimPrefix(q.Service, "_"), strings.TrimPrefix(q.Proto, "_"), domain)
	if err != nil {
		return nil, dnsFailure(err)
	}
	for _, record := range records {
		if record.Target == "." { // Says that there is no such service.
			continue
		}
		addresses, err := resolver.LookupNetIP(ctx, "ip", record.Target)
		if err := dnsFailure(err); err != nil {
			return nil, err
		}
		for _, address := range addresses {
			servers = append(servers, query.Server{IP: address.Unmap(), Port: record.Port, Name: strings.TrimSuffix(record.Target, ".")})
		}
	}
	return servers, nil
}

// dnsFailure returns nil for a name that does not exist, which is an answer.
func dnsFailure(err error) error {
	failure, ok := errors.AsType[*net.DNSError](err)
	switch {
	case !ok:
		return err
	case failure.IsNotFound:
		return nil
	}
	// Its own text names the server in resolv.conf, whichever one was asked.
	return fmt.Errorf("resolving %s: %s", failure.Name, failure.Err)
}

func resolverAt(endpoint string) (*net.Resolver, error) {
	server, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	address := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "53"))
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address)
	}}, nil
}
