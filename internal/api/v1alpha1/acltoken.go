package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ACLToken is a Consul ACL token.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=legate
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Accessor,type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ACLToken struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ACLTokenSpec `json:"spec"`
	Status Status       `json:"status,omitempty"`
}

// ACLTokenSpec never holds the secret itself.
type ACLTokenSpec struct {
	// AccessorID is a UUID. The default is derived from the owner and metadata.name.
	AccessorID  string `json:"accessorID,omitempty"`
	Description string `json:"description,omitempty"`
	// Roles holds Consul's names or IDs. They may have been made elsewhere.
	Roles  []string `json:"roles,omitempty"`
	Grants `json:",inline"`
	// Local keeps the token to one datacenter. Changing it replaces the token.
	Local bool `json:"local,omitempty"`
	// SecretFrom holds the secret, a UUID. Without it Consul generates one.
	SecretFrom SecretLocation `json:"secretFrom,omitempty"`
	// DeliverTo receives the secret. The controller's default is a Secret named as this object.
	DeliverTo SecretLocation `json:"deliverTo,omitempty"`
}

// SecretLocation may name both a file and a Secret, so that one document serves both ways in.
type SecretLocation struct {
	// File is for legate apply, and relative to the document. The controller ignores it.
	File string `json:"file,omitempty"`
	// SecretName is for the controller: a Secret in state.acls.secretNamespace.
	SecretName string `json:"secretName,omitempty"`
	// SecretKey is the key in that Secret. The default is token.
	SecretKey string `json:"secretKey,omitempty"`
}

// ACLTokenList is a list of ACLToken.
// +kubebuilder:object:root=true
type ACLTokenList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ACLToken `json:"items"`
}

// KindName implements Object.
func (*ACLToken) KindName() string { return "ACLToken" }

// GetStatus implements Object.
func (o *ACLToken) GetStatus() *Status { return &o.Status }
