package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ExternalService is a service in Consul's catalog that no agent runs.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,categories=legate
// +kubebuilder:metadata:annotations="helm.sh/resource-policy=keep"
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Address,type=string,JSONPath=`.spec.address`
// +kubebuilder:printcolumn:name=Port,type=integer,JSONPath=`.spec.port`
// +kubebuilder:printcolumn:name=ID,type=string,JSONPath=`.status.id`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type ExternalService struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ExternalServiceSpec `json:"spec"`
	Status Status              `json:"status,omitempty"`
}

// ExternalServiceSpec is one instance of a service.
type ExternalServiceSpec struct {
	// Name is the service's name. The default is metadata.name.
	Name string `json:"name,omitempty"`
	// ID tells the instances on one node apart. The default is metadata.name.
	ID string `json:"id,omitempty"`
	// Node is a node without an agent, made if it is missing. The default is external-ID.
	Node string `json:"node,omitempty"`
	// Address is an IP address or a DNS name.
	Address string `json:"address"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=65535
	Port int32             `json:"port,omitempty"`
	Tags []string          `json:"tags,omitempty"`
	Meta map[string]string `json:"meta,omitempty"`
	// Checks are run by the controller or by legate monitor.
	Checks []Check `json:"checks,omitempty"`
}

// Check has either HTTP or TCP.
type Check struct {
	Name string `json:"name"`
	// HTTP is a URL. 2xx passes, 429 warns, and all else is critical.
	HTTP string `json:"http,omitempty"`
	// TCP is a host:port that must accept a connection.
	TCP string `json:"tcp,omitempty"`
	// Interval is a duration of at least 1s. The default is 10s.
	Interval string `json:"interval,omitempty"`
	// Timeout is a duration. The default is 5s.
	Timeout string `json:"timeout,omitempty"`
	// InitialStatus holds until the check first runs. The default is passing.
	// +kubebuilder:validation:Enum=passing;warning;critical
	InitialStatus string `json:"initialStatus,omitempty"`

	Method string `json:"method,omitempty"`
	// Header can be read by any token that reads the service.
	Header        map[string][]string `json:"header,omitempty"`
	Body          string              `json:"body,omitempty"`
	TLSServerName string              `json:"tlsServerName,omitempty"`
	TLSSkipVerify bool                `json:"tlsSkipVerify,omitempty"`
}

// ExternalServiceList is a list of ExternalService.
// +kubebuilder:object:root=true
type ExternalServiceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []ExternalService `json:"items"`
}

// KindName implements Object.
func (*ExternalService) KindName() string { return "ExternalService" }

// GetStatus implements Object.
func (o *ExternalService) GetStatus() *Status { return &o.Status }
