package consul

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Hop is one leg of a login's path.
type Hop string

// The hops, in the order that a login takes them.
const (
	HopConsul    Hop = "client -> Consul"
	HopServers   Hop = "Consul's servers"
	HopMethod    Hop = "auth method"
	HopAPIServer Hop = "Consul -> Kubernetes API server"
	HopBinding   Hop = "binding rules"
)

// Class says what kind of failure an error is.
type Class string

// Classes of failure.
const (
	Unreachable       Class = "unreachable"
	UntrustedServer   Class = "untrusted-server"
	WrongServerName   Class = "wrong-server-name"
	ExpiredServer     Class = "expired-server"
	WrongScheme       Class = "wrong-scheme"
	NotConsul         Class = "not-consul"
	NeedsClientCert   Class = "needs-client-certificate"
	Throttled         Class = "throttled"
	NoLeader          Class = "no-leader"
	WrongDatacenter   Class = "wrong-datacenter"
	ACLsDisabled      Class = "acls-disabled"
	NoLocalTokens     Class = "no-local-tokens"
	NoMethod          Class = "no-method"
	HostUnreachable   Class = "host-unreachable"
	HostUntrusted     Class = "host-untrusted"
	ReviewerRejected  Class = "reviewer-rejected"
	ReviewerForbidden Class = "reviewer-forbidden"
	BearerRejected    Class = "bearer-rejected"
	UnknownSigningKey Class = "unknown-signing-key"
	BadBinding        Class = "bad-binding"
	NoBindingRule     Class = "no-binding-rule"
	TokenNotFound     Class = "token-not-found"
	PermissionDenied  Class = "permission-denied"
	Unknown           Class = "unknown"
)

// Problem is an error with its meaning: which hop is broken, and what to do.
type Problem struct { //nolint:errname // It is a table's row as often as an error.
	Class Class
	Hop   Hop
	Cause string
	Fix   string
	// Heals reports whether trying again may succeed with no change by the caller.
	Heals bool
	Err   error

	// Server is the server that failed, and Others are those that failed beside it.
	Server string
	Others []*Problem
}

func (p *Problem) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "broken hop: %s. %s", p.Hop, p.detail())
	for _, other := range p.Others {
		text.WriteString("\n" + other.detail())
	}
	return text.String() + "\nFix: " + p.Fix
}

// maxDetail keeps a proxy's error page from crowding out the fix.
const maxDetail = 500

func (p *Problem) detail() string {
	detail := p.Cause
	if p.Server != "" {
		detail += " (" + p.Server + ")"
	}
	if p.Err == nil {
		return detail + "."
	}
	reply := strings.Join(strings.Fields(p.Err.Error()), " ")
	if len(reply) > maxDetail {
		reply = strings.ToValidUTF8(reply[:maxDetail], "") + "..."
	}
	return detail + ": " + reply
}

func (p *Problem) Unwrap() error { return p.Err }

var errNoLeader error = api.StatusError{Code: 500, Body: "No cluster leader"}

// Diagnose explains a non-nil error from the API client.
func Diagnose(err error) *Problem {
	if known := new(Problem); errors.As(err, &known) {
		return known
	}
	var problem Problem
	if reply := (api.StatusError{}); errors.As(err, &reply) {
		problem = match(replies, fmt.Sprintf("[%d] %s.", reply.Code, reply.Body))
	} else {
		problem = match(connectionFailures, err.Error())
	}
	problem.Err = err
	return &problem
}

// A symptom gives its meaning to an error that holds any of its signs.
type symptom struct {
	signs   []string
	meaning Problem
}

// match returns the first symptom that fits. A table's last row fits anything.
func match(table []symptom, text string) Problem {
	for _, row := range table {
		for _, sign := range row.signs {
			if strings.Contains(text, sign) {
				return row.meaning
			}
		}
	}
	return table[len(table)-1].meaning
}
