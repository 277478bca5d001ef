package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ACLRole is a Consul ACL role.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=legate
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Policies,type=string,JSONPath=`.spec.policies`
// +kubebuilder:printcolumn:name=ID,type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ACLRole struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ACLRoleSpec `json:"spec"`
	Status Status      `json:"status,omitempty"`
}

// ACLRoleSpec names a set of grants.
type ACLRoleSpec struct {
	// Name is the role's name in Consul. The default is metadata.name.
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	Grants      `json:",inline"`
}

// Grants is what a role or a token may do.
type Grants struct {
	// Policies holds Consul's names or IDs. They may have been made elsewhere.
	Policies          []string          `json:"policies,omitempty"`
	ServiceIdentities []ServiceIdentity `json:"serviceIdentities,omitempty"`
	NodeIdentities    []NodeIdentity    `json:"nodeIdentities,omitempty"`
}

// ServiceIdentity grants what a service of that name needs.
type ServiceIdentity struct {
	Name        string   `json:"name"`
	Datacenters []string `json:"datacenters,omitempty"`
}

// NodeIdentity grants what an agent of that name needs.
type NodeIdentity struct {
	Name       string `json:"name"`
	Datacenter string `json:"datacenter"`
}

// ACLRoleList is a list of ACLRole.
// +kubebuilder:object:root=true
type ACLRoleList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ACLRole `json:"items"`
}

// KindName implements Object.
func (*ACLRole) KindName() string { return "ACLRole" }

// GetStatus implements Object.
func (o *ACLRole) GetStatus() *Status { return &o.Status }
