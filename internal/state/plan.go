package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/consul/api"

	"github.com/legate-k8s/legate/internal/config"
)

// Options says whose the documents are, and what may be done for them.
type Options struct {
	Client *api.Client
	// Datacenter is the client's, if it names one.
	Datacenter string
	Owner      string
	Secrets    Secrets

	// Prune chooses, by their source, the undeclared objects to delete. Nil chooses none.
	Prune func(source string) bool
	// Disown leaves the objects that Prune chooses in Consul, without an owner.
	Disown bool
	// Force overwrites and deletes this owner's objects that someone else changed.
	Force bool
	// Adopt takes over objects that have no owner, and AdoptFrom those of one other.
	Adopt     bool
	AdoptFrom string
	// Partial applies what it can when some changes are refused or fail.
	Partial bool
}

// session is one reading of Consul, and the writes that follow from it.
type session struct {
	Options
	ledgers map[string]*ledger
	// changes holds the declared objects and those to be removed.
	changes map[ref]*Change
	acl     aclNames
	nodes   map[string]*node

	mu       sync.Mutex
	progress func(*Change)
	// stopped is why no more writes are started.
	stopped error
}

// Plan is what it takes to make Consul as declared.
type Plan struct {
	// Changes has one for each document, in their order, and then the removals.
	Changes []*Change
	// Undeclared counts this owner's objects that are neither declared nor pruned.
	Undeclared int

	session *session
}

// NewPlan reads Consul and writes nothing. What concerns only some objects is
// not its error, but theirs: see Plan.Err.
func NewPlan(ctx context.Context, options Options, documents []*Document) (*Plan, error) {
	if err := config.CheckStateOwner(options.Owner); err != nil {
		return nil, fmt.Errorf("the owner %w", err)
	}
	s := &session{Options: options, changes: make(map[ref]*Change, len(documents))}
	home, err := s.readLedger(ctx, "")
	if err != nil {
		return nil, err
	}
	s.ledgers = map[string]*ledger{"": home}
	p := &Plan{session: s}
	for _, document := range documents {
		change, err := s.declare(ctx, document)
		if err != nil {
			return nil, err
		}
		p.Changes = append(p.Changes, change)
	}
	if err := p.readOtherDatacenters(ctx); err != nil {
		return nil, err
	}
	p.findUndeclared()

	for _, driver := range drivers {
		changes := p.filter(func(c *Change) bool { return c.ref.kind == driver.kind && c.Err == nil && c.Action != Disown })
		if len(changes) == 0 {
			continue
		}
		err := driver.read(s, ctx, changes)
		if halts(err) {
			return nil, err
		}
		for _, c := range changes {
			if c.Err = cmp.Or(c.Err, err); c.Err == nil {
				s.decide(c)
			}
		}
	}
	return p, nil
}

// declare works out which object in Consul a document means. The first to claim one has it.
func (s *session) declare(ctx context.Context, d *Document) (*Change, error) {
	c := &Change{Source: Source(d.Object), Document: d, want: d.want}
	if err := d.err(); err != nil {
		c.invalid(err)
		return c, nil
	}
	if want, ok := c.want.(*token); ok {
		c.want = want.ownedBy(s.Owner, c.Source)
	}
	if c.ref = c.want.ref(); c.ref.datacenter != "" {
		home, err := s.homeDatacenter(ctx)
		if err != nil {
			return nil, err
		}
		if c.ref.datacenter == home {
			c.ref.datacenter = ""
		}
	}
	if first := s.changes[c.ref]; first != nil {
		c.invalid(fmt.Errorf("%s is already declared by %s", c.ref, first.Source))
	} else {
		s.changes[c.ref] = c
	}
	return c, nil
}

// findUndeclared looks up each change's mark, and adds the removals.
func (p *Plan) findUndeclared() {
	s := p.session
	// What a broken document made stays until the document is mended.
	broken := map[string]bool{}
	for _, c := range p.Changes {
		if c.Err != nil {
			broken[c.Source] = true
		}
	}
	var removals []*Change
	for datacenter, l := range s.ledgers {
		for i := range l {
			for name, found := range l[i].marks {
				at := parseMarkName(name, datacenter)
				switch declared := s.changes[at]; {
				case declared != nil:
					declared.mark = found
				case found.Owner != s.Owner || at.kind == kindDatacenter || broken[found.Source]:
				case s.Prune == nil || !s.Prune(found.Source):
					p.Undeclared++
				default:
					removal := &Change{Source: found.Source, Action: Delete, ref: at, mark: found}
					if s.Disown {
						removal.Action = Disown
					}
					s.changes[at], removals = removal, append(removals, removal)
				}
			}
		}
	}
	slices.SortFunc(removals, func(a, b *Change) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.ref.id, b.ref.id), strings.Compare(a.ref.datacenter, b.ref.datacenter))
	})
	p.Changes = append(p.Changes, removals...)
}

func (p *Plan) filter(keep func(*Change) bool) []*Change {
	var kept []*Change
	for _, c := range p.Changes {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// Empty reports whether Consul is as declared.
func (p *Plan) Empty() bool {
	return !slices.ContainsFunc(p.Changes, func(c *Change) bool { return c.Action != Keep || c.Err != nil })
}

// Blocked reports whether something other than a conflict stands in the way.
func (p *Plan) Blocked() bool {
	return slices.ContainsFunc(p.Changes, func(c *Change) bool { return c.Err != nil && c.Conflict == "" })
}

// Err lists the changes that cannot be made, or that failed.
func (p *Plan) Err() error {
	var faults []error
	for _, c := range p.Changes {
		switch {
		case c.Err == nil:
		case c.Document != nil && c.Document.node != nil:
			faults = append(faults, fmt.Errorf("%s%w", c.Document.where(""), c.Err))
		default:
			faults = append(faults, fmt.Errorf("%s: %w", c.Source, c.Err))
		}
	}
	return summarize(faults)
}
