// Package discover finds Consul's servers through a cloud's API, Kubernetes, DNS
// or a program, and brings a stranded agent back to them.
//
// It links the cloud SDKs. What only checks a string imports package query.
package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/legate-k8s/legate/internal/discover/query"
)

// maxDetail keeps a proxy's error page out of logs and events.
const maxDetail = 700

// Lookup is Finder.Lookup, for a caller that asks once.
func Lookup(ctx context.Context, q query.Query) ([]query.Server, error) {
	return new(Finder).Lookup(ctx, q)
}

// Lookup returns at least one server, in order of address and with none twice.
// If all went well and nothing matched, the error is query.ErrNoMatch.
func (f *Finder) Lookup(ctx context.Context, q query.Query) ([]query.Server, error) {
	servers, err := f.search(ctx, q)
	if err != nil {
		// As text: a wrapped error would still hold what Redact removes.
		detail := strings.Join(strings.Fields(q.Redact(err.Error())), " ")
		if len(detail) > maxDetail {
			detail = strings.ToValidUTF8(detail[:maxDetail], "") + "..."
		}
		return nil, fmt.Errorf("the lookup failed for %s: %s", q, detail)
	}
	servers = slices.DeleteFunc(servers, func(s query.Server) bool { return !s.IP.IsValid() })
	if len(servers) == 0 {
		return nil, fmt.Errorf("%w %s: the lookup worked, so check its filters, and that the servers are running", query.ErrNoMatch, q)
	}
	slices.SortStableFunc(servers, func(a, b query.Server) int { return cmp.Or(a.IP.Compare(b.IP), cmp.Compare(a.Port, b.Port)) })
	return slices.CompactFunc(servers, func(a, b query.Server) bool { return a.IP == b.IP && a.Port == b.Port }), nil
}

// ip returns the zero address, which Lookup drops, for a machine that has none.
func ip(text string) netip.Addr {
	address, _ := netip.ParseAddr(text)
	return address.Unmap()
}

// eachPage calls read with each token that it returns. Only a missing token ends
// the list: a page may be empty and still have a successor.
func eachPage(read func(token string) (next string, err error)) error {
	seen := map[string]bool{}
	for token := ""; !seen[token]; {
		seen[token] = true
		next, err := read(token)
		if err != nil || next == "" {
			return err
		}
		token = next
	}
	return errors.New("the API gave the same page twice, so its list would never end")
}

func hasTags(have map[string]string, want []query.Tag) bool {
	return !slices.ContainsFunc(want, func(tag query.Tag) bool { return have[tag.Key] != tag.Value })
}

// names reports whether name is a resource's whole ID, or the last parts of it.
func names(name, id string) bool {
	return strings.HasSuffix(strings.ToLower("/"+id), strings.ToLower("/"+strings.TrimPrefix(name, "/")))
}
