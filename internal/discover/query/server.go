package query

import (
	"context"
	"errors"
	"net/netip"
)

// ErrNoMatch is the error of a lookup that worked and found nothing.
var ErrNoMatch = errors.New("no server matches")

// Server is one answer to a query. Its JSON is what `legate discover -o json` prints.
type Server struct {
	IP netip.Addr `json:"address"`
	// Port is 0 unless a pod's annotation, an SRV record or a program gave one.
	Port uint16 `json:"port,omitempty"`
	// Name is the provider's name or ID for the instance, task, interface, pod or host.
	Name    string `json:"name,omitempty"`
	Zone    string `json:"zone,omitempty"`
	Network string `json:"network,omitempty"`
}

// Address returns the IP address, with the server's port or else fallback, unless both are 0.
func (s Server) Address(fallback uint16) string {
	if s.Port != 0 {
		fallback = s.Port
	}
	if fallback == 0 {
		return s.IP.String()
	}
	return netip.AddrPortFrom(s.IP, fallback).String()
}

// LookupFunc is the type of discover.Lookup, for packages that must not link the SDKs.
type LookupFunc func(context.Context, Query) ([]Server, error)
