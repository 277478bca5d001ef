package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ACLPolicy is a Consul ACL policy.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=legate
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=ID,type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ACLPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ACLPolicySpec `json:"spec"`
	Status Status        `json:"status,omitempty"`
}

// ACLPolicySpec has one of Rules, HCL and LegacyRules.
type ACLPolicySpec struct {
	// Name is the policy's name in Consul. The default is metadata.name.
	Name        string `json:"name,omitempty"`
	Description string `json:"description,omitempty"`
	// Datacenters limits where the policy holds.
	Datacenters []string `json:"datacenters,omitempty"`
	Rules       []Rule   `json:"rules,omitempty"`
	// HCL is rules as Consul takes them, in HCL or JSON.
	HCL string `json:"hcl,omitempty"`
	// LegacyRules is the rules of a token from before Consul 1.4, where every name was a prefix.
	LegacyRules string `json:"legacyRules,omitempty"`
}

// Rule is one rule of a policy.
type Rule struct {
	// Resource is one of Consul's, such as key_prefix, service or operator.
	Resource string `json:"resource"`
	// Segment is the name or the prefix. Resources such as operator have none.
	Segment *string `json:"segment,omitempty"`
	// +kubebuilder:validation:Enum=read;write;list;deny
	Disposition string `json:"disposition"`
	// Intentions is for service and service_prefix.
	// +kubebuilder:validation:Enum=read;write;deny
	Intentions string `json:"intentions,omitempty"`
}

// ACLPolicyList is a list of ACLPolicy.
// +kubebuilder:object:root=true
type ACLPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ACLPolicy `json:"items"`
}

// KindName implements Object.
func (*ACLPolicy) KindName() string { return "ACLPolicy" }

// GetStatus implements Object.
func (o *ACLPolicy) GetStatus() *Status { return &o.Status }
