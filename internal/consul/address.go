package consul

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/legate-k8s/legate/internal/contract"
)

// SplitAddress takes a host or host:port. The port is 0 if there is none.
func SplitAddress(address string) (host string, port int, err error) {
	if ip, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(address, "["), "]")); err == nil && ip.Zone() == "" {
		return ip.String(), 0, nil
	}
	host = address
	if strings.Contains(address, ":") {
		var portText string
		if host, portText, err = net.SplitHostPort(address); err != nil {
			return "", 0, fmt.Errorf("%q is not a host or host:port", address)
		}
		if port, err = strconv.Atoi(portText); err != nil || port < 1 || port > 65535 {
			return "", 0, fmt.Errorf("%q is not a host or host:port, with a port from 1 to 65535", address)
		}
	}
	if ip, err := netip.ParseAddr(host); (err != nil || ip.Zone() != "") && !isHostName(host) {
		return "", 0, fmt.Errorf("%q is not a host or host:port", address)
	}
	return host, port, nil
}

func isHostName(host string) bool {
	return host != "" && !strings.ContainsFunc(strings.ToLower(host), func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("-._", r)
	})
}

// WithPort returns address as host:port, with fallback as the port if it has none.
func WithPort(address string, fallback int) (string, error) {
	host, port, err := SplitAddress(address)
	if err != nil {
		return "", err
	}
	if port == 0 {
		port = fallback
	}
	return net.JoinHostPort(host, strconv.Itoa(port)), nil
}

// URLs returns each server's base URL.
func (o *Options) URLs() ([]string, error) {
	urls := make([]string, len(o.Servers))
	for i, server := range o.Servers {
		var err error
		if urls[i], err = o.url(strings.TrimSpace(server)); err != nil {
			return nil, fmt.Errorf("server address %w", err)
		}
	}
	return urls, nil
}

func (o *Options) url(server string) (string, error) {
	if strings.Contains(server, "://") {
		parsed, err := url.Parse(server)
		if err != nil || parsed.User != nil {
			return "", fmt.Errorf("is not a URL like https://consul.example.com:%d", contract.HTTPSPort)
		}
		if parsed.Scheme != "unix" && (parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https") {
			return "", fmt.Errorf("%q needs http:// or https:// and a host", server)
		}
		return strings.TrimSuffix(parsed.String(), "/"), nil
	}
	scheme, port := "http://", contract.HTTPPort
	if o.HTTPS {
		scheme, port = "https://", contract.HTTPSPort
	}
	if o.Port != 0 {
		port = o.Port
	}
	hostPort, err := WithPort(server, port)
	return scheme + hostPort, err
}
