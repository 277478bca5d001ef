package state

import (
	"slices"
)

// Action is what a change does to Consul.
type Action string

// The actions.
const (
	// Keep leaves an object as it is.
	Keep   Action = ""
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
	// Adopt marks an object that is already as declared.
	Adopt Action = "adopt"
	// Disown removes a mark and leaves any object.
	Disown Action = "disown"
)

// Conflict says why a change may not go ahead unasked.
type Conflict string

// The conflicts.
const (
	// Unowned is an object that legate did not make.
	Unowned Conflict = "Unowned"
	// OtherOwner is an object with another owner's mark.
	OtherOwner Conflict = "OtherOwner"
	// Modified is this owner's object, changed by someone else.
	Modified Conflict = "Modified"
)

// Change is the plan for one object in Consul.
type Change struct {
	// Source is the document, as Kind/name. It may no longer exist.
	Source string
	// Document is nil for an object that is no longer declared.
	Document *Document
	Action   Action
	// Drifted says that someone else changed or deleted the object.
	Drifted bool
	// Conflict is set, with Err, if the options do not permit the change.
	Conflict Conflict
	// Invalid is set, with Err, for a fault in the document.
	Invalid bool
	// Err says why the change cannot be made, or why it failed.
	Err error
	// Done says that Apply made the change.
	Done bool
	// ID is what Consul calls the object, once it exists.
	ID string

	ref        ref
	want, have resource
	// mark is the one in Consul, and settled is the one that should be.
	mark, settled mark
	haveDigest    string
	differences   []difference
	notes         []string
}

// Target describes the object in Consul.
func (c *Change) Target() string { return c.ref.String() }

// Fields names the fields that differ.
func (c *Change) Fields() []string {
	var names []string
	for _, difference := range c.differences {
		names = append(names, difference.name)
	}
	return names
}

// pending reports whether there is anything to write, if only a mark.
func (c *Change) pending() bool { return c.Err == nil && (c.Action != Keep || c.mark != c.settled) }

// markOnly reports whether the object itself stays as it is.
func (c *Change) markOnly() bool { return !slices.Contains([]Action{Create, Update, Delete}, c.Action) }

func (c *Change) edit() markEdit { return markEdit{c.ref.markName(), c.settled} }

func (c *Change) invalid(err error) { c.Invalid, c.Err = true, err }
