package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Apply makes the plan's changes, each kind after those it depends on, and
// removes last. It calls progress after each change, one call at a time.
//
// Unless the options say Partial, it writes nothing if any change is refused,
// and stops at the first that fails.
func (p *Plan) Apply(ctx context.Context, progress func(*Change)) error {
	s := p.session
	if err := p.Err(); err != nil && !s.Partial {
		return err
	}
	s.progress = progress
	s.stopped = p.addPointers(ctx)

	for _, driver := range drivers {
		driver.write(s, ctx, p.filter(func(c *Change) bool {
			return c.ref.kind == driver.kind && c.pending() && !c.markOnly() && c.want != nil
		}))
	}
	s.writeBatches(ctx, p.filter(func(c *Change) bool { return c.pending() && c.markOnly() }))

	// An object that has moved keeps its old place until it has the new one.
	failedSources := map[string]bool{}
	for _, c := range p.Changes {
		if c.Err != nil && c.want != nil {
			failedSources[c.Source] = true
		}
	}
	for _, driver := range slices.Backward(drivers) {
		driver.write(s, ctx, p.filter(func(c *Change) bool {
			return c.ref.kind == driver.kind && c.pending() && c.Action == Delete && !failedSources[c.Source]
		}))
	}
	if s.stopped == nil {
		s.stopped = s.dropPointers(ctx)
	}

	for _, c := range p.Changes {
		if s.Partial && c.pending() && !c.Done {
			c.Err = s.stopped
		}
	}
	return cmp.Or(p.Err(), s.stopped)
}

// finish records how a change ended.
func (s *session) finish(c *Change, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		c.Err = fmt.Errorf("%s: %w", c.ref, err)
		if s.stopped == nil && (!s.Partial || halts(err)) {
			s.stopped = err
		}
		return
	}
	if c.Done = true; s.progress != nil && c.Action != Keep {
		s.progress(c)
	}
}

func (s *session) running() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopped == nil
}

func oneByOne(write func(*session, context.Context, *Change) error) func(*session, context.Context, []*Change) {
	return func(s *session, ctx context.Context, changes []*Change) {
		for _, c := range changes {
			if s.running() {
				s.finish(c, write(s, ctx, c))
			}
		}
	}
}

// writeMarked is for a write that no transaction can hold. The mark goes first,
// so that whenever the process dies, the object is still known to be ours.
//
// Consul has no check-and-set for these, so reread looks once more just before.
func (s *session) writeMarked(ctx context.Context, c *Change, reread func() (resource, error), write func() error) error {
	if c.want != nil {
		intent := mark{Owner: s.Owner, Source: c.Source, Digest: c.haveDigest, Next: c.settled.Digest}
		if err := s.commit(ctx, c.ref.datacenter, nil, markEdit{c.ref.markName(), intent}); err != nil {
			return err
		}
	}
	if c.have != nil {
		now, err := reread()
		if err != nil {
			return err
		}
		if now == nil || now.fields().digest(c.ref.markName()) != c.haveDigest {
			return ErrStale
		}
	}
	if err := write(); err != nil {
		return err
	}
	return s.commit(ctx, c.ref.datacenter, nil, c.edit())
}

// Stale reports whether Apply failed only because Consul changed under it, so
// that a new plan is worth making.
func Stale(err error) bool { return errors.Is(err, ErrStale) && !halts(err) }
