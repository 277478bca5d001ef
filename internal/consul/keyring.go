package consul

import (
	"errors"
	"strings"
)

// Keyring is the gossip keys as server-acl-init publishes them. As text it is
// the primary key, followed during a rotation by the other key behind its stage:
// "OLD", then "OLD +NEW", "NEW =OLD", "NEW -OLD", and at last "NEW".
type Keyring struct {
	Primary string
	Stage   Stage
	Other   string
}

// Stage is how far a rotation has come.
type Stage string

// The stages, in order.
const (
	Settled Stage = ""
	// Installing means that agents are being given Other.
	Installing Stage = "+"
	// Switched means that agents encrypt with Primary, and still accept Other.
	Switched Stage = "="
	// Retiring means that Other is being taken from the agents.
	Retiring Stage = "-"
)

// ParseKeyring reads what String wrote. Its errors read on from the name of the source.
func ParseKeyring(text string) (ring Keyring, err error) {
	primary, other, rotating := strings.Cut(strings.TrimSpace(text), " ")
	if ring.Primary, err = ParseGossipKey(primary); err != nil || !rotating {
		return ring, err
	}
	if ring.Stage = Stage(other[:1]); ring.Stage != Installing && ring.Stage != Switched && ring.Stage != Retiring {
		return ring, errors.New("holds more than a gossip key")
	}
	ring.Other, err = ParseGossipKey(other[1:])
	return ring, err
}

func (r Keyring) String() string {
	return strings.TrimSpace(r.Primary + " " + string(r.Stage) + r.Other)
}

// Keys returns what an agent that starts now needs, the primary first. Holding
// both, it joins whether or not the others have switched meanwhile.
func (r Keyring) Keys() []string {
	if r.Stage == Installing || r.Stage == Switched {
		return []string{r.Primary, r.Other}
	}
	return []string{r.Primary}
}
