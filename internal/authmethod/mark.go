package authmethod

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/legate-k8s/legate/internal/contract"
)

// owner is one installation: a global.name in the cluster whose kube-system has this UID.
type owner struct {
	cluster contract.Cluster
	uid     string
}

// A mark ends the description of every object that legate keeps in Consul:
//
//	[legate.consul/v1 cluster=NAME uid=UID for=PURPOSE]
//
// Readers ignore fields that they do not know. Any other change needs a new version.
type mark struct {
	version string
	owner
	// purpose tells one binding rule from another, and a scratch method from a real one.
	purpose string
}

const (
	markVersion  = "v1"
	purposeProof = "proof"
)

var markPattern = regexp.MustCompile(`\[` + regexp.QuoteMeta(contract.Prefix) + `(v[0-9]+)([^\[\]]*)\]`)

// describe returns an object's description: text for people, and the mark.
func (o owner) describe(text, purpose string) string {
	if purpose != "" {
		purpose = " for=" + purpose
	}
	return fmt.Sprintf("%s [%s%s cluster=%s uid=%s%s]", text, contract.Prefix, markVersion, o.cluster, o.uid, purpose)
}

// parseMark returns the zero mark for a description that has none.
func parseMark(description string) mark {
	match := markPattern.FindStringSubmatch(description)
	if match == nil {
		return mark{}
	}
	found := mark{version: match[1]}
	for field := range strings.FieldsSeq(match[2]) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "cluster":
			found.cluster = contract.Cluster(value)
		case "uid":
			found.uid = value
		case "for":
			found.purpose = value
		}
	}
	return found
}

func isMarked(description string) bool { return parseMark(description).version != "" }

func (o owner) marked(description string) bool {
	found := parseMark(description)
	return found.version == markVersion && found.owner == o
}

// conflictError says that a name legate needs is someone else's.
type conflictError struct {
	kind, name string
	theirs     mark
	ours       owner
}

func (e *conflictError) Error() string {
	object := fmt.Sprintf("Consul's %s %q", e.kind, e.name)
	switch {
	case e.theirs.version == "":
		return object + " exists, and legate did not make it. If it is this cluster's, from consul-k8s or made by hand, " +
			"set authMethod.adopt: true to take it over. If it is another cluster's, give this one a global.name of its own."
	case e.theirs.version != markVersion:
		return fmt.Sprintf("%s has a mark of version %s, and this server-acl-init reads %s. Use the newer release that wrote it.",
			object, e.theirs.version, markVersion)
	case e.theirs.cluster != e.ours.cluster:
		return fmt.Sprintf("%s belongs to the installation whose global.name is %q. Choose another authMethod.name, or leave it unset.",
			object, e.theirs.cluster)
	}
	return fmt.Sprintf("%s belongs to another cluster with the same global.name: its kube-system UID is %s, and this one's is %s. "+
		"Rename this cluster, by setting global.name. If the other no longer exists, run server-acl-init -remove -cluster-uid=%[2]s first.",
		object, e.theirs.uid, e.ours.uid)
}
