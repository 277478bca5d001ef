package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// KeyValue is an entry in Consul's KV store.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=legate
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Key,type=string,JSONPath=`.spec.key`
// +kubebuilder:printcolumn:name=Datacenter,type=string,JSONPath=`.spec.datacenter`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type KeyValue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   KeyValueSpec `json:"spec"`
	Status Status       `json:"status,omitempty"`
}

// KeyValueSpec has Value, ValueBase64 or, for an empty value, neither.
type KeyValueSpec struct {
	Key         string `json:"key"`
	Value       string `json:"value,omitempty"`
	ValueBase64 string `json:"valueBase64,omitempty"`
	// Sensitive keeps the value out of plans.
	Sensitive bool `json:"sensitive,omitempty"`
	// Flags goes up to 2^64-1 in a file, and to 2^63-1 in Kubernetes.
	// +kubebuilder:validation:Minimum=0
	Flags uint64 `json:"flags,omitempty"`
	// Datacenter defaults to that of the servers.
	Datacenter string `json:"datacenter,omitempty"`
}

// KeyValueList is a list of KeyValue.
// +kubebuilder:object:root=true
type KeyValueList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KeyValue `json:"items"`
}

// KindName implements Object.
func (*KeyValue) KindName() string { return "KeyValue" }

// GetStatus implements Object.
func (o *KeyValue) GetStatus() *Status { return &o.Status }
