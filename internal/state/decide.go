package state

import (
	"fmt"

	"github.com/legate-k8s/legate/internal/api/v1alpha1"
)

// decide compares the declaration, the object and its mark.
func (s *session) decide(c *Change) {
	var have fields
	if c.have != nil {
		have = c.have.fields()
		c.haveDigest = have.digest(c.ref.markName())
	}
	intact := c.have != nil && (c.haveDigest == c.mark.Digest || c.haveDigest == c.mark.Next)
	// A mark whose object was never made is no claim on what someone else then put there.
	ours := c.mark.Owner == s.Owner && (intact || c.mark.Digest != "")
	if c.want == nil {
		s.decideRemoval(c, ours, intact)
		return
	}

	want := c.want.fields()
	c.settled = mark{Owner: s.Owner, Source: c.Source, Digest: want.digest(c.ref.markName())}
	c.differences = append(compare(have, want), c.differences...)
	switch {
	case c.have == nil:
		c.Action, c.Drifted = Create, ours && c.mark.Next == ""
	case len(c.differences) > 0:
		c.Action, c.Drifted = Update, ours && !intact
	case !ours:
		c.Action = Adopt
	}

	annotations := c.Document.Object.GetAnnotations()
	switch other := c.mark.Owner; {
	case other != "" && other != s.Owner:
		if other == s.AdoptFrom || other == annotations[v1alpha1.AdoptFromAnnotation] {
			c.notes = append(c.notes, fmt.Sprintf("taken over from the owner %q", other))
		} else {
			c.refuse(OtherOwner, "belongs to the owner %q. To take it over, use --adopt-from %[2]s or the annotation %s: %[2]s",
				other, v1alpha1.AdoptFromAnnotation)
		}
	case c.have != nil && !ours:
		if s.Adopt || annotations[v1alpha1.AdoptAnnotation] == "true" {
			c.notes = append(c.notes, "someone else made it; taken over")
		} else {
			c.refuse(Unowned, `exists, and legate did not make it. To take it over, use --adopt or the annotation %s: "true"`, v1alpha1.AdoptAnnotation)
		}
	case c.Drifted && c.have == nil:
		c.notes = append(c.notes, "someone else deleted it")
	case c.Drifted && s.Force:
		c.notes = append(c.notes, "someone else changed it; overwritten")
	case c.Drifted:
		c.refuse(Modified, "was changed by someone else. Put their change in the document, or overwrite it with --force")
	}
}

func (s *session) decideRemoval(c *Change, ours, intact bool) {
	switch {
	case c.have == nil:
		c.Action, c.notes = Disown, append(c.notes, "it is not in Consul; only its mark is removed")
	case !ours:
		c.Action, c.notes = Disown, append(c.notes, "someone else made it; it stays")
	case intact:
	case s.Force:
		c.Drifted, c.notes = true, append(c.notes, "someone else changed it")
	default:
		c.Drifted = true
		c.refuse(Modified, "is no longer declared, but was changed by someone else. Delete it with --force, or leave it with --disown in place of --prune")
	}
}

func (c *Change) refuse(conflict Conflict, format string, args ...any) {
	c.Conflict, c.Err = conflict, fmt.Errorf("%s "+format, append([]any{c.ref}, args...)...)
}
