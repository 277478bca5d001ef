package state

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A key in another datacenter has its mark there, so that one transaction
// writes both. A pointer among the home marks lets a later prune find it.

func (s *session) pointerTo(datacenter string) string {
	return ref{kind: kindDatacenter, id: s.Owner + "/" + datacenter}.markName()
}

func (s *session) hasPointer(datacenter string) bool {
	name := s.pointerTo(datacenter)
	return s.ledgers[""].pageOf(name).marks[name].Owner != ""
}

func (s *session) homeDatacenter(ctx context.Context) (string, error) {
	if s.Datacenter == "" {
		// Nearest first, and the server's own is at no distance.
		var names []string
		if _, err := s.Client.Raw().Query("/v1/catalog/datacenters", &names, reading(ctx, "")); err != nil {
			return "", failed("listing the datacenters", err)
		}
		if len(names) == 0 {
			return "", errors.New("listing the datacenters: Consul named none")
		}
		s.Datacenter = names[0]
	}
	return s.Datacenter, nil
}

// readOtherDatacenters reads the marks wherever a key is declared, or may need
// pruning. A datacenter that is away fails only its own keys.
func (p *Plan) readOtherDatacenters(ctx context.Context) error {
	s := p.session
	declared := map[string][]*Change{}
	for _, c := range p.Changes {
		if c.ref.datacenter != "" && c.Err == nil {
			declared[c.ref.datacenter] = append(declared[c.ref.datacenter], c)
		}
	}
	for i := range s.ledgers[""] {
		for name := range s.ledgers[""][i].marks {
			if datacenter, ours := strings.CutPrefix(name, s.pointerTo("")); ours && declared[datacenter] == nil {
				declared[datacenter] = nil
			}
		}
	}
	for _, datacenter := range slices.Sorted(maps.Keys(declared)) {
		l, err := s.readLedger(ctx, datacenter)
		if err == nil {
			s.ledgers[datacenter] = l
			continue
		}
		if ctx.Err() != nil {
			return err
		}
		err = fmt.Errorf("in the datacenter %s: %w", datacenter, err)
		for _, c := range declared[datacenter] {
			c.Err = err
		}
		if s.Prune == nil || !s.hasPointer(datacenter) {
			continue
		}
		at := parseMarkName(s.pointerTo(datacenter), "")
		lost := &Change{Source: UnreadKeys, ref: at, Action: Disown}
		if !s.Disown {
			lost.Action, lost.Err = Keep, fmt.Errorf("%w. If that datacenter is gone for good, forget it with --disown", err)
		}
		p.Changes = append(p.Changes, lost)
	}
	return nil
}

// UnreadKeys is the Source of a change that stands for the keys in a
// datacenter which could not be read.
const UnreadKeys = "KeyValue/*"

// addPointers comes before any write to another datacenter.
func (p *Plan) addPointers(ctx context.Context) error {
	s := p.session
	for _, c := range p.Changes {
		if at := c.ref.datacenter; at != "" && c.want != nil && c.Err == nil && !s.hasPointer(at) {
			if err := s.commit(ctx, "", nil, markEdit{s.pointerTo(at), mark{Owner: s.Owner}}); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropPointers forgets the datacenters in which this owner has nothing left.
func (s *session) dropPointers(ctx context.Context) error {
	for datacenter, l := range s.ledgers {
		if datacenter == "" || !s.hasPointer(datacenter) || l.holds(s.Owner) {
			continue
		}
		if err := s.commit(ctx, "", nil, markEdit{name: s.pointerTo(datacenter)}); err != nil {
			return err
		}
	}
	return nil
}

func (l *ledger) holds(owner string) bool {
	for i := range l {
		for _, found := range l[i].marks {
			if found.Owner == owner {
				return true
			}
		}
	}
	return false
}
